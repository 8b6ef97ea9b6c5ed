import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from sparkcart.learn.search import criteria, rules
from sparkcart.learn.search.bins import Coder, sample_bins
from sparkcart.learn.search.sorting import SORT_SCRATCH, sort_pairs
from sparkcart.learn.table.hand_off import even_buckets
from sparkcart.tree.keys import float_keys, key_floats
from sparkcart.tree.routing import HIGHEST, MISSING

seeds = st.integers(0, 10**6)


@njit
def bound(criterion, left, cell, total, nodes):
    return criteria.bound(criterion, left, cell, total, nodes[0])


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


@given(seeds, st.sampled_from(sorted(set(rules.CRITERIA.values()))), st.integers(2, 4), st.integers(0, 4))
def test_no_subset_of_a_cell_gains_more_than_its_bound(seed, criterion, classes, before):
    random = np.random.default_rng(seed)
    weight, y = random.lognormal(size=12), random.standard_cauchy(12)
    if criterion == rules.LSD:
        parts = np.stack([y.clip(min=0), y.clip(max=0)], axis=1)
    else:
        parts = np.eye(classes)[random.integers(classes, size=12)]
    rows = np.column_stack([np.ones(12), weight, parts * weight[:, None]])
    node = np.zeros(1, criteria.NODE)
    node["least"], node["greatest"] = y.min(), y.max()
    left, cell, total = rows[:before].sum(0), rows[before : before + 8], rows.sum(0)
    subsets = np.array(list(itertools.product((0, 1), repeat=8))) @ cell
    best = max(criteria.split_gain(criterion, left + subset, total) for subset in subsets)
    assert best <= bound(criterion, left, cell.sum(0), total, node) * (1 + 1e-10) + 1e-14


@given(seeds, st.integers(0, 3000))
def test_the_sort_is_numpys_stable_one(seed, rows):
    keys = awkward_keys(seed, rows)
    pairs = np.stack([keys, np.arange(rows)], axis=1)
    sort(pairs)
    assert pairs[:, 1].tolist() == np.argsort(keys, kind="stable").tolist()


@given(seeds, st.integers(1, 20_000), st.booleans())
def test_codes_are_a_plain_binary_search(seed, sampled, is_float):
    keys = awkward_keys(seed, 20_000)
    keys = float_keys(key_floats(keys)) if is_float else keys
    bins = sample_bins([keys[:sampled]], np.zeros(1, int))
    expected = np.searchsorted(bins.lows[0, : bins.sizes[0]], keys, side="right") - 1
    np.testing.assert_array_equal(Coder(bins, np.array([is_float])).codes(keys[None])[0], expected)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2))
def test_keys_sort_as_floats_do(pair):
    keys = float_keys(np.array(pair))
    assert (keys[0] < keys[1], keys[0] == keys[1]) == (pair[0] < pair[1], pair[0] == pair[1])
    assert key_floats(keys).tolist() == pair


@given(seeds, st.integers(1, 64))
def test_hand_off_gives_every_core_work_and_no_task_too_much(seed, cores):
    sizes = np.random.default_rng(seed).integers(100_000, 1_000_000, 5 * cores)
    loads = np.bincount(even_buckets(sizes, 2_000_000, cores), sizes)
    assert len(loads) >= cores and loads.max() <= 2_000_000 and loads.max() - loads.min() <= 2_000_000 - sizes.min()
