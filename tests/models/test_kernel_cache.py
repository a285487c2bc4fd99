"""Compiled kernels are reused for as long as the source that went into them is the same, and no longer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sidecart.models import kernel_cache

MODELS = Path(kernel_cache.__file__).parent
SOURCES = {
    "constants.py": "STEP = 1\n",
    "helper.py": """
from sidecart.models.compiled import jitable
from sidecart.models.constants import STEP
step = jitable(lambda values, at: values[at] + STEP)
""",
    "outer.py": """
from sidecart.models import helper
from sidecart.models.compiled import kernel
@kernel
def run(values, at):
    return helper.step(values, at)
""",
    "unrelated.py": "",
}
CALL = """
import numpy
from sidecart.models import kernel_cache
kernel_cache.KEPT_FOLDERS = 2
from sidecart.models.outer import run
try:
    print(run(numpy.zeros(9, int)[:2], 2), "cached" if run.stats.cache_hits else "compiled")
except IndexError:
    print("out of bounds")
"""


@pytest.fixture
def package(tmp_path):
    """A small stand-in for models/, in which a kernel uses a constant that is two imports away."""
    (folder := tmp_path / "sidecart" / "models").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for name in ("compiled.py", "kernel_cache.py"):
        shutil.copy(MODELS / name, folder)
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    return folder


def call(package, **env):
    root = package.parent.parent
    env = os.environ | {"NUMBA_CACHE_DIR": str(root / "cache"), "NUMBA_BOUNDSCHECK": "0"} | env
    # -B, since Python's own cache goes by a file's size and its time in whole seconds.
    done = subprocess.run([sys.executable, "-B", "-c", CALL], cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_kernel_is_compiled_again_after_an_edit_to_what_it_imports_or_for_bounds_checks_and_only_then(package):
    assert call(package) == "1 compiled"
    (package / "unrelated.py").write_text("CHANGED = True\n")
    assert call(package) == "1 cached"
    (package / "constants.py").write_text("STEP = 2\n")
    assert call(package) == "2 compiled"
    assert call(package, NUMBA_BOUNDSCHECK="1") == "out of bounds"
    assert len(list((package.parent.parent / "cache" / "sidecart").iterdir())) == 2, "the oldest of three is removed"


def test_a_kernel_runs_where_no_cache_can_be_written(package):
    assert call(package, NUMBA_CACHE_DIR=str(package / "outer.py")) == "1 compiled"


def test_no_kernel_uses_the_cache_that_numba_keys_on_one_file():
    assert not [path for path in MODELS.rglob("*.py") if "njit(cache=True" in path.read_text()]
