import io

import numpy as np
import pytest

from sidecart.models.embeddings.embedding import Embedding
from sidecart.models.embeddings.plots import plot_degrees, plot_disk

TREE = [[f"{branch}{leaf}", above] for branch in "abcd" for leaf in range(5) for above in (branch, "root")]
TREE += [[branch, "root"] for branch in "abcd"]


@pytest.mark.parametrize("name", ["poincare", "lorentz"])
def test_the_disk_shows_a_tree_with_its_root_at_the_centre(name):
    model = Embedding(name, dimensions=2, hierarchy=True, epochs=200, popular=0).fit(TREE)
    figure = plot_disk(model, {"root": "$5_^ or $6", "gone": "unknown"})
    figure.savefig(io.BytesIO(), dpi=20)
    radii = np.linalg.norm(figure.axes[0].collections[0].get_offsets(), axis=1)
    assert (model.items[radii.argmin()], len(radii), radii.max() < 1) == ("root", 25, True)
    assert [text.get_text() for text in figure.axes[0].texts] == ["$5_^ or $6"]


def test_the_disk_needs_two_hyperbolic_dimensions():
    with pytest.raises(ValueError, match="dimensions=2"):
        plot_disk(Embedding(dimensions=3).fit(TREE))


def test_degrees_count_different_neighbours():
    line = plot_degrees(TREE * 2).axes[0].lines[0]
    assert line.get_xydata().tolist() == [[2, 1], [6, 5 / 25], [24, 1 / 25]]
