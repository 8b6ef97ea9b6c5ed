"""How a table's inputs differ from training's, from counts that need no label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sparkcart.report.stability import comparable_shares, stability_terms
from sparkcart.tree.routing import PRIMARY
from sparkcart.tree.structure import depth_slices
from sparkcart.tree.tree import Tree

# A share of missing values has risen if it is above training's by more than both of these.
_LEAST_RISE = 0.01
_LEAST_STANDARD_ERRORS = 3


class InputCounts(NamedTuple):
    """Counts of rows. The lists have an entry for each input that the tree reads, in the order of its features."""

    rows: float
    unseen: Sequence[float]  # with a level that training never saw
    missing: Sequence[float]  # with a null, a NaN or a missing code


def inputs_table(tree: Tree, counts: InputCounts) -> pd.DataFrame:
    """One row for each input that the tree reads."""
    features = [tree.features[column] for column in tree.structure.columns()]
    rows = counts.rows or 1
    unseen, missing = np.array(counts.unseen, np.int64), np.array(counts.missing, np.int64)
    training_share = np.array([feature.missing_share for feature in features], float)

    variance = training_share * (1 - training_share) * (1 / rows + 1 / max(tree.count[0], 1))
    margin = np.maximum(_LEAST_RISE, _LEAST_STANDARD_ERRORS * np.sqrt(variance))
    # Where training had none, or the model does not know, even one is news.
    has_new_missing = np.where(training_share > 0, missing / rows > training_share + margin, missing > 0)
    return pd.DataFrame(
        {
            "feature": [feature.name for feature in features],
            "unseenRows": unseen,
            "unseenShare": unseen / rows,
            "missingRows": missing,
            "missingShare": missing / rows,
            "trainingMissingShare": training_share,
            "hasNewMissing": has_new_missing,
        }
    )


def drift_table(tree: Tree, counts: InputCounts, leaf_rows: np.ndarray) -> pd.DataFrame:
    """`inputs_table`, with the leaves' stability index and each input's part of it. `leaf_rows` is (nodes,)."""
    training_rows = np.where(tree.is_leaf, tree.count, 0)
    shares, training_shares = leaf_rows / counts.rows, training_rows / training_rows.sum()
    now = comparable_shares(shares, counts.rows, training_shares)
    then = comparable_shares(training_shares, training_rows.sum(), shares)

    table = inputs_table(tree, counts)
    table["psi"] = _index_by_feature(tree, now, then)[tree.structure.columns()]
    table.attrs = {
        "psi": float(stability_terms(now, then).sum()),
        "psiByChance": float((tree.is_leaf.sum() - 1) * (1 / counts.rows + 1 / training_rows.sum())),
        "rows": int(counts.rows),
    }
    return table


def _index_by_feature(tree: Tree, now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """(features,): what the splits on each feature add to the index. A split's part is never negative."""
    shares = np.column_stack([now, then])
    for tier in reversed(depth_slices(tree.left)):
        inner = tier.start + np.flatnonzero(~tree.is_leaf[tier])
        shares[inner] = shares[tree.left[inner]] + shares[tree.left[inner] + 1]
    terms = stability_terms(shares[:, 0], shares[:, 1])
    primaries = tree.conditions[tree.conditions["role"] == PRIMARY]
    left = tree.left[primaries["node"]]
    added = np.maximum(terms[left] + terms[left + 1] - terms[primaries["node"]], 0)
    return np.bincount(primaries["column"], added, len(tree.features)).astype(float)
