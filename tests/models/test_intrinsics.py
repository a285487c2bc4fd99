"""The operations written in LLVM, against numpy."""

import numpy as np
import pytest
from numba import njit

from sidecart.models.intrinsics import BUCKET, dense, dense_transposed, find_in_bucket
from sidecart.models.tables.layout import floats, record


def test_dense_layers_are_a_matrix_product_with_a_bias_and_a_floor():
    layer = record(x=floats(8, 5), xt=floats(5, 8), w=floats(6, 32), y=floats(8, 32), yt=floats(8, 32))
    values, rng = np.zeros(1, layer), np.random.default_rng(0)
    x, w = rng.normal(size=(8, 5)), rng.normal(size=(6, 32))
    values["x"], values["xt"], values["w"] = x, x.T, w

    @njit
    def run(layers):
        dense(layers[0].x, layers[0].w, layers[0].y, 3, 0.0)
        dense_transposed(layers[0].xt, layers[0].w, layers[0].yt, 100, -1.0)

    run(values)
    assert values["y"][0, :4] == pytest.approx((x @ w[:-1] + w[-1]).clip(0)[:4], abs=1e-5)
    assert not values["y"][0, 4:].any()
    assert values["yt"][0] == pytest.approx((x @ w[:-1] + w[-1]).clip(-1), abs=1e-5)


def test_a_key_is_found_in_its_own_bucket_only():
    find, keys = njit(lambda *given: find_in_bucket(given[0], given[1], given[2])), np.arange(100, 124, dtype=np.int32)
    assert [find(keys, BUCKET, np.int32(key)) for key in (107, 108, 115, 116)] == [0, 8, 15, 0]
