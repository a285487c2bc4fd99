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
_INNER: dict[str, Any] = {"no_cpython_wrapper": True}
kernel: Any = cached(**_OPTIONS)  # Called from Python.
part: Any = njit(**_OPTIONS, **_INNER)  # Called from kernels only.
inlined: Any = njit(forceinline=True, **_OPTIONS, **_INNER)
intrinsic: Any = extending.intrinsic  # Callers pass no typing context, which numba's own annotations miss.


@inlined
def scatter(key: Any) -> Any:
    """Spreads neighbouring keys over the low 17 bits, which come out the same in 32-bit arithmetic as in 64."""
    return (key * 0x9E3779B1) >> 15
