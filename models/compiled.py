"""How the model's kernels are compiled.

Kernels check no index. To debug one, set NUMBA_BOUNDSCHECK=1: an index outside an array then raises IndexError.
"""

from collections.abc import Callable
from typing import Any

from numba import extending, njit

from sidecart.models.kernel_cache import enable_caching


def cached(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit` with these options, compiled once for each version of the source. Never use `cache=True`."""
    return lambda function: enable_caching(njit(**options)(function))


# Kernels allocate nothing, so numba's reference counting, which would cost more than they do, is left out.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# A `kernel` is called from Python. A `jitable` function is compiled into any kernel that calls it, and stays plain
# Python when a test calls it. An `inlined` one is also copied into its caller.
kernel: Any = cached(**_OPTIONS)
jitable: Any = extending.register_jitable(no_cpython_wrapper=True, **_OPTIONS)
inlined: Any = extending.register_jitable(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
