"""Lanes against numpy, and one formula against itself on scalars."""

import numpy as np
from numba import njit

from sidecart.models.simd.dense import dense_columns, dense_rows
from sidecart.models.simd.lanes import LANES, exp, flags, popcount, rough_exp2, rough_log2, where
from sidecart.models.simd.memory import locator, put, take
from sidecart.models.tables.layout import record

RNG = np.random.default_rng(0)
TABLE = np.zeros(100, record(price="f4", count="i4", mask="i8"))
TABLE["price"], TABLE["count"], TABLE["mask"] = (
    RNG.random(100),
    RNG.integers(9, size=100),
    RNG.integers(2**62, size=100),
)
locate = locator(8)


@njit
def formula(row):
    cheap = (row.price < 0.5) & ~(row.count == 3)
    return where(cheap, rough_exp2(rough_log2(row.price + 1)), min(row.count, 4) / 2) + popcount(row.mask & 0xFFF)


def test_a_formula_gives_the_same_for_gathered_lanes_as_for_each_record_and_stays_inside_its_arrays():
    @njit
    def in_lanes(table, rows, results):
        for first in range(0, len(rows), LANES):
            put(results, first, formula(table[take(rows, first)]))

    rows, results = RNG.integers(100, size=21).astype(np.int32), np.full(32, -1, np.float32)
    in_lanes(TABLE, rows, results[:21])
    np.testing.assert_allclose(results, [*(formula(TABLE[row]) for row in rows), *[-1] * 11], rtol=1e-6)


def test_keys_are_located_in_their_own_bucket_only():
    @njit
    def in_lanes(keys, wanted, found):
        put(found, 0, locate(keys, 8, take(wanted, 0)))
        return flags(take(found, 0) != 0), locate(keys, 8, 110)

    wanted, found = np.array([107, 108, 115, 116], np.int32), np.zeros(4, np.int32)
    assert in_lanes(np.arange(100, 132, dtype=np.int32), wanted, found) == (0b0110, 10)
    assert found.tolist() == [0, 8, 15, 0]


def test_exp_and_dense_layers_agree_with_numpy():
    @njit
    def in_lanes(inputs, columns, layer, by_rows, by_columns, powers):
        dense_rows(inputs, layer, by_rows, len(inputs), False)
        dense_columns(columns, layer, by_columns)
        put(powers, 0, exp(take(powers, 0)))

    inputs, layer = RNG.normal(size=(LANES, 20)).astype(np.float32), RNG.normal(size=(21, 32)).astype(np.float32)
    by_rows, by_columns = np.zeros((LANES, 32), np.float32), np.zeros((32, LANES), np.float32)
    powers = np.linspace(-20, 5, LANES, dtype=np.float32)
    expected, exponentials = inputs @ layer[:-1] + layer[-1], np.exp(powers)
    in_lanes(inputs, inputs.T.copy(), layer, by_rows, by_columns, powers)
    np.testing.assert_allclose(by_rows, expected, atol=1e-5)
    np.testing.assert_allclose(by_columns.T, expected.clip(0), atol=1e-5)
    np.testing.assert_allclose(powers, exponentials, rtol=1e-5)
