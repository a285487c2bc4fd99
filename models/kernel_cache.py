"""Keeps compiled kernels on disk, under a hash of all the source that went into them.

numba's own cache notices a change to a kernel's file, but not to the functions and constants that the kernel takes from
other files, so after an upgrade it would run old machine code on new tables. Here each module's kernels are kept in a
folder that is named after the content of that module and of every module of this project that it imports, directly or
not. An edit elsewhere recompiles nothing, and checkouts with the same source share their kernels.
"""

import ast
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from filelock import FileLock
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from platformdirs import user_cache_path
from xxhash import xxh3_128

log = logging.getLogger(__name__)

KEPT_FOLDERS = 200  # The most recently used. One checkout needs about 15.

_PACKAGE, _SOURCE = __name__.rpartition(".")[0], Path(__file__).parent
_IMPORTED_AT = time.time()
_NUMBA: Any = numba.config  # Its attributes are made at run time, from the NUMBA_* variables.


def enable_caching(dispatcher: Any) -> Any:
    """Does for a function from `numba.njit` what `cache=True` would."""
    if not _NUMBA.DISABLE_JIT and (folder := _folder_for(Path(dispatcher.py_func.__code__.co_filename))):
        dispatcher._cache = _KernelCache(dispatcher.py_func)
        lock = folder / f"{dispatcher.py_func.__name__}.lock"
        dispatcher.compile = partial(_compile_alone, dispatcher.compile, lock)
    return dispatcher


def _compile_alone(compile_: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Processes that start together wait for the first to compile, and then load its code.

    That spares the cores. Also, two compilations may add floats in different orders, and so round a score differently.
    """
    with global_compiler_lock, ExitStack() as held:
        with suppress(OSError):
            held.enter_context(FileLock(lock))
        return compile_(signature)


@cache
def _folder_for(module: Path) -> Path | None:
    """Where this module's kernels belong, or None if they must not be stored."""
    key = xxh3_128(repr((numba.__version__, llvmlite.__version__, np.__version__, _NUMBA.BOUNDSCHECK)).encode())
    for path in _with_imports(module):
        if _IMPORTED_AT < path.stat().st_mtime <= time.time():
            return None  # Edited under this process, which may be running the text from before.
        key.update(path.read_bytes())
    root = _writable_root()
    return root and root / f"{module.stem}-{key.hexdigest()}"


@cache
def _writable_root() -> Path | None:
    root = Path(_NUMBA.CACHE_DIR, "sidecart") if _NUMBA.CACHE_DIR else user_cache_path("sidecart") / "kernels"
    with suppress(OSError):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(root, os.W_OK):
        return root
    log.warning("can't write to %s, so kernels are compiled at every start: set NUMBA_CACHE_DIR", root)
    return None


def _with_imports(module: Path) -> list[Path]:
    found = [module]
    for path in found:  # It grows as it is walked.
        found += [imported for imported in _imports(path) if imported not in found]
    return found


@cache
def _imports(module: Path) -> list[Path]:
    """The files of this package that a module imports."""
    paths = set()
    for name in _imported_names(ast.parse(module.read_bytes())):
        if name.startswith(f"{_PACKAGE}."):
            stem = _SOURCE.joinpath(*name.removeprefix(f"{_PACKAGE}.").split("."))
            paths |= {stem.with_suffix(".py"), stem / "__init__.py"}
    return sorted(path for path in paths if path.is_file())


def _imported_names(tree: ast.Module) -> Iterator[str]:
    """Imports are absolute throughout the project, which ruff enforces."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


class _Locator(caching.InTreeCacheLocator):
    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return str(_folder_for(Path(self._py_file)))


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelCacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            os.utime(self.cache_path)  # Marks the folder as recently used.
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk, or another process that is tidying, costs only a later compilation.
            super().save_overload(sig, data)
            folders = sorted(Path(self.cache_path).parent.iterdir(), key=lambda folder: folder.stat().st_mtime)
            for folder in folders[:-KEPT_FOLDERS]:
                shutil.rmtree(folder)
