"""No command pays for a library that it does not use."""

import subprocess
import sys

import pytest

HEAVY = {"numba", "torch", "faust", "polars"}


@pytest.mark.parametrize(
    ("modules", "needed"),
    [
        ("cli kafka.tail kafka.publish events.check.run engine.recommendation store.listing", set()),
        ("operate.status operate.shoppers operate.outputs operate.rules operate.letters operate.report", set()),
        ("offline.simulate gateway.server", {"numba"}),
        ("runtime.worker operate.replay", {"numba", "faust"}),
    ],
)
def test_only_the_heavy_libraries_that_are_needed_are_imported(modules, needed):
    code = (
        "".join(f"import sidecart.streams.{module}\n" for module in modules.split()) + "import sys; print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert HEAVY.intersection(imported) == needed
