"""A tree's nodes and its pruning path as pandas tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sparkcart.export.rules import NodeRules
from sparkcart.report.lazy_text import LazyText
from sparkcart.report.training_means import training_means
from sparkcart.tree.fitted import Fitted
from sparkcart.tree.routing import CUT, LEFT, ORDINAL_CUT, PRIMARY, RIGHT, SURROGATE
from sparkcart.tree.schema import Feature, Kind
from sparkcart.tree.tree import Tree

# Past either, a column of text is written as it is read.
_MAX_EAGER_NODES = 50_000
_MAX_EAGER_CHARACTERS = 30_000_000


def nodes_table(tree: Tree, is_shrunk: bool = False) -> pd.DataFrame:
    """One row for each node, breadth-first. Null where a field does not apply."""
    rules, inner = NodeRules(tree), ~tree.is_leaf
    is_primary = tree.conditions["role"] == PRIMARY
    primary = tree.conditions[is_primary]
    features = [tree.features[column] for column in primary["column"].tolist()]
    thresholds = list(map(_shown_threshold, features, primary["form"].tolist(), tree.thresholds[is_primary]))
    surrogates = np.bincount(tree.conditions["node"][tree.conditions["role"] == SURROGATE], minlength=len(tree))
    missing_side = np.where(primary["missing_side"] < 0, tree.default_side[inner], primary["missing_side"])
    missing_goes = np.select(
        [(primary["missing_side"] < 0) & (surrogates[inner] > 0), missing_side == LEFT, missing_side == RIGHT],
        ["surrogate", "left", "right"],
        "",
    )

    def for_splits(values: Any) -> np.ndarray:
        column = np.full(len(tree), None, object)
        column[inner] = values
        return column

    is_numeric = all(value is None or isinstance(value, float) for value in thresholds)
    columns = {
        "id": np.arange(len(tree)),
        "parent": pd.arrays.IntegerArray(tree.parent.copy(), tree.parent < 0),
        "left": pd.arrays.IntegerArray(tree.left.copy(), ~inner),
        "right": pd.arrays.IntegerArray(tree.left + 1, ~inner),
        "depth": tree.depths,
        "count": tree.count,
        "prediction": tree.predictions,
        "feature": for_splits([feature.name for feature in features]),
        "threshold": for_splits(thresholds).astype(float if is_numeric else object),
        "gain": tree.gain,
        "improvement": tree.gain * tree.share,
        "rule": _text_column(rules.sql, len(tree)),
        "description": _text_column(rules.words, len(tree)),
        "branch": _text_column(rules.branch, len(tree)),
        "isLeaf": tree.is_leaf,
        "missingGoes": for_splits(missing_goes.tolist()),
        "weight": tree.weight,
        "share": tree.share,
        "risk": tree.risk,
        "alpha": np.where(inner, tree.alpha, np.nan),
    }
    if tree.is_poisson:
        columns["exposure"] = tree.weight
        columns["events"] = tree.weight * training_means(tree, is_shrunk)
    if tree.target.is_regression:
        columns["variance"] = tree.variance
    else:
        columns["probability"] = list(tree.value.copy())
        if tree.target.positive is not None:
            columns["positiveProbability"] = tree.value[:, tree.target.positive]
    return pd.DataFrame(columns)


def path_table(fitted: Fitted) -> pd.DataFrame:
    """One row for each subtree, by rising alpha. `chosen` marks the one that predicts."""
    path = fitted.subtrees
    return pd.DataFrame(
        {
            "alpha": path.alpha,
            "leaves": path.leaves,
            "risk": path.risk,
            "validationRisk": path.validation_risk,
            "standardError": path.standard_error,
            "chosen": np.arange(len(path.alpha)) == fitted.step,
        }
    )


def _shown_threshold(feature: Feature, form: int, threshold: Any) -> Any:
    if form == ORDINAL_CUT:
        return feature.level_name(threshold) if feature.level_names else feature.levels[threshold]
    if form != CUT:
        return None
    if feature.kind is Kind.TIMESTAMP:
        return pd.Timestamp(threshold, tz=None if feature.dtype == "timestamp_ntz" else "UTC")
    return threshold if feature.kind is Kind.DATE else float(threshold)


def _text_column(write: Callable[[int], str], nodes: int) -> list[str] | LazyText:
    """A rule repeats its ancestors' level lists and surrogates, so together they can be far larger than the tree."""
    if nodes <= _MAX_EAGER_NODES:
        texts, characters = [], 0
        for node in range(nodes):
            texts.append(write(node))
            characters += len(texts[-1])
            if characters > _MAX_EAGER_CHARACTERS:
                break
        else:
            return texts
    return LazyText(write, np.arange(nodes))
