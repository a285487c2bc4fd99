"""How the model's kernels are compiled."""

from typing import Any

from numba import extending, njit

# Kernels allocate nothing, so numba's reference counting, which would cost more than they do, is left out.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True}
kernel: Any = njit(cache=True, **_OPTIONS)  # Called from Python.
part: Any = njit(**_OPTIONS, **_INNER)  # Called from kernels only.
inlined: Any = njit(forceinline=True, **_OPTIONS, **_INNER)
intrinsic: Any = extending.intrinsic  # Callers pass no typing context, which numba's own annotations miss.


@inlined
def scatter(key: Any) -> Any:
    """Spreads neighbouring keys over the low 17 bits, which come out the same in 32-bit arithmetic as in 64."""
    return (key * 0x9E3779B1) >> 15
