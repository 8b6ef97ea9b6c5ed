"""Keys, codes, sorting, samples and the byte format, against numpy."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from sparkcart.data import ipc
from sparkcart.data.arrays import Ragged, even_groups
from sparkcart.data.bins import Bins, quantile_bins
from sparkcart.data.coding import ColumnCoder
from sparkcart.data.sample import choose
from sparkcart.split.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.tree.keys import float_keys, key_floats
from sparkcart.tree.routing import CONDITION, HIGHEST, MISSING

seeds = st.integers(0, 10**6)


@njit
def sort(pairs):
    sort_pairs(pairs, np.int64(0), len(pairs), pairs.copy(), np.empty(SORT_SCRATCH, np.int64))


def awkward_keys(seed, rows):
    random = np.random.default_rng(seed)
    draws = [
        float_keys(random.standard_normal(rows) * 10.0 ** random.integers(-300, 300)),
        float_keys(random.standard_cauchy(rows) ** 9),
        random.integers(MISSING, HIGHEST, rows) >> random.integers(64, size=rows),
        random.choice([MISSING, MISSING + 1, 0, HIGHEST, *float_keys(np.array([np.inf, -np.inf]))], rows),
    ]
    return np.choose(random.choice(4, rows, p=random.dirichlet(np.full(4, 0.3))), draws)


@given(seeds, st.integers(0, 3000))
def test_the_sort_is_numpys_stable_one(seed, rows):
    keys = awkward_keys(seed, rows)
    pairs = np.stack([keys, np.arange(rows)], axis=1)
    sort(pairs)
    assert pairs[:, 1].tolist() == np.argsort(keys, kind="stable").tolist()


@given(seeds, st.integers(1, 20_000), st.booleans())
def test_every_key_lies_in_the_bin_of_its_code(seed, sampled, is_float):
    keys = awkward_keys(seed, 20_000)
    keys = float_keys(key_floats(keys)) if is_float else keys
    column, codes = quantile_bins(keys[:sampled], is_float), np.empty(len(keys), np.uint16)
    ColumnCoder(column).write_codes(keys, codes)
    bins = Bins.of([column])
    assert (bins.lows[codes] <= keys).all() and (keys <= bins.highs[codes]).all()
    np.testing.assert_array_equal(codes == 0, keys == MISSING)


def test_a_frequent_value_is_alone_in_a_coarse_bin():
    keys = np.concatenate([np.arange(-3000, 3000), np.zeros(4000, np.int64)])
    column, codes = quantile_bins(keys, False), np.empty(len(keys), np.uint16)
    ColumnCoder(column).write_codes(keys, codes)
    assert set(keys[codes >> 8 == codes[-1] >> 8]) == {0}


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2))
def test_keys_sort_as_floats_do(pair):
    keys = float_keys(np.array(pair))
    assert (keys[0] < keys[1], keys[0] == keys[1]) == (pair[0] < pair[1], pair[0] == pair[1])
    assert key_floats(keys).tolist() == pair


@given(seeds, st.integers(1, 64))
def test_even_groups_give_every_core_work_and_no_task_too_much(seed, cores):
    sizes = np.random.default_rng(seed).integers(100_000, 1_000_000, 5 * cores)
    loads = np.bincount(even_groups(sizes, 2_000_000, cores, 20_000), sizes)
    assert len(loads) >= cores and loads.max() <= 2_000_000 and loads.max() - loads.min() <= 2_000_000 - sizes.min()


@given(seeds, st.integers(1, 3000), st.integers(1, 9))
def test_a_sample_holds_the_least_hashes_with_all_their_occurrences(seed, distinct, parts):
    random = np.random.default_rng(seed)
    hashes, sample = random.choice(random.integers(MISSING, HIGHEST, distinct), 5000), None
    for part in np.array_split(hashes, parts):
        sample = choose(part, 200, sample).sample([np.ones(len(part))]).merged(sample)
    values, counts = np.unique(hashes, return_counts=True)
    assert sample.hashes.tolist() == values[:200].tolist() and sample.totals[0].tolist() == counts[:200].tolist()
    assert sample.population == pytest.approx(len(values), rel=0.35)


@pytest.mark.parametrize("through", ["bytes", "file"])
def test_values_come_back_as_they_were_written(through, tmp_path):
    random = np.random.default_rng(0)
    late_fraction, late_negative = np.append(np.arange(500.0), 0.5), np.append(np.arange(500), -1)
    sums = np.column_stack([np.arange(400.0), random.random(400), np.full(400, np.nan)])
    arrays = [late_fraction, late_negative, sums, np.zeros((0, 3)), np.ones(3, CONDITION), np.arange(1000) << 24]
    value = {"arrays": arrays, 7: [Ragged.of([np.arange(300)]), pa.array(["é", None]), np.inf, "text", None]}
    ipc.write_file(value, path := str(tmp_path / "value"))
    read = ipc.map_file(path) if through == "file" else ipc.from_bytes(ipc.to_bytes(value))
    for written, array in zip(arrays, read["arrays"], strict=True):
        np.testing.assert_array_equal(array, written, strict=True)
        assert array.flags.writeable and array.flags.aligned and array.flags.c_contiguous
    assert read[7][0][0].tolist() == list(range(300)) and read[7][1:] == value[7][1:]


def test_small_counts_take_a_byte_each():
    assert ipc.to_bytes(np.ones((100_000, 2), np.uint32)).size < 202_000


def test_only_known_records_are_written_and_no_pickle_is_read():
    with pytest.raises(TypeError):
        ipc.to_bytes(range(3))
    with pytest.raises((pa.ArrowException, OSError)):
        ipc.from_bytes(pickle.dumps([1, 2]))
