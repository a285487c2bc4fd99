"""Sidecart from Python: what goes with the things in this shopper's cart.

    model = sidecart.fit(orders, catalogue=products)  # polars or pandas frames, or paths
    model.recommend(cart=["pasta"], user_id="u1", count=5)

docs/python.md is the manual.
"""

# This folder is installed as `sidecart` itself, with models/ and streams/ inside it; see pyproject.toml. Every command
# imports it, so the libraries behind these names are imported only when one of them is first used.

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Explanation", "SidecartError", "TrainedModel", "evaluate", "fit", "load"]

if TYPE_CHECKING:
    from sidecart.streams.api import Explanation, SidecartError, TrainedModel, evaluate, fit, load
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sidecart' has no attribute {name!r}")
        return getattr(import_module("sidecart.streams.api"), name)

    def __dir__() -> list[str]:
        return __all__
