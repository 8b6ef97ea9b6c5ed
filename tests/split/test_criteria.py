import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from sparkcart.split.criteria import CRITERIA
from sparkcart.split.responses import Contributions, Responses, add_statistics
from sparkcart.split.scoring import split_gain
from sparkcart.split.statistics import COUNT, SCORED_NODE, WEIGHT
from tests.oracle import gain

NAMES = sorted({criterion.name for criterion in CRITERIA.values()})


@njit
def bound(criterion, left, inside, total, nodes):
    return criterion.bound(left, inside, total, nodes[0])


def twelve_rows(seed, name, classes):
    """The criterion, the rows' labels and weights, each row's sums, and the node."""
    random, kind = np.random.default_rng(seed), CRITERIA[name]
    ones = np.ones(1 if kind.is_regression else classes)
    criterion = kind(ones, ones, 1 - np.eye(len(ones)), ones, 0).specialised()
    label = (
        np.abs(random.standard_cauchy(12)) * (random.random(12) < 0.7)
        if kind.is_regression
        else np.arange(12) % classes
    )
    label, weight = random.permutation(label), random.lognormal(size=12)
    responses, centres = Responses(label.astype(float), weight, np.empty(0)), np.array([label.mean()])
    added = Contributions.of(criterion, responses, np.array([0, 12]), centres)
    sums = np.zeros((12, criterion.width()))
    sums[:, COUNT], sums[:, WEIGHT], sums[np.arange(12), added.slots] = 1, added.weights, added.amounts
    node = np.zeros(1, SCORED_NODE)
    node["least"], node["greatest"], node["centre"] = label.min(), label.max(), centres
    return criterion, responses, label, sums, node


@pytest.mark.parametrize("name", NAMES)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(0, 4))
def test_no_subset_of_a_bin_gains_more_than_its_bound(name, seed, classes, before):
    criterion, _, _, sums, node = twelve_rows(seed, name, classes)
    left, inside, total = sums[:before].sum(0), sums[before : before + 8], sums.sum(0)
    subsets = np.array(list(itertools.product((0, 1), repeat=8))[1:-1]) @ inside
    best = max(split_gain(criterion, left + subset, total, node) for subset in subsets)
    assert best <= bound(criterion, left, inside.sum(0), total, node) * (1 + 1e-10) + 1e-14


@pytest.mark.parametrize("name", NAMES)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 11))
def test_gains_are_their_definitions_and_within_the_ceiling(name, seed, classes, left_rows):
    criterion, responses, label, sums, node = twelve_rows(seed, name, classes)
    statistics = criterion.blank_statistics(node["centre"])
    add_statistics(criterion, responses, np.array([0, 12]), statistics)
    total = criterion.sums_of(statistics)
    computed = split_gain(criterion, sums[:left_rows].sum(0), total[0], node)
    assert computed == pytest.approx(
        gain(label, responses.weight, np.arange(12) < left_rows, name), rel=1e-6, abs=1e-12
    )
    assert computed <= criterion.ceilings(statistics, total)[0] * (1 + 1e-9)
