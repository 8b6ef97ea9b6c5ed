"""Trees and fits as JSON, with one list for each column of the node and condition tables.

Every later version must open what this one writes; docs/scoring.md defines the format. The names of the saved
arrays are therefore listed here, and do not follow the classes' fields.
"""

from collections.abc import Callable
from dataclasses import asdict, fields
from datetime import date, datetime
from functools import cache
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from sparkcart.tree.fitted import Fitted, PruningPath, Summary
from sparkcart.tree.routing import CONDITION, compact_levels
from sparkcart.tree.schema import Feature, Kind, Target
from sparkcart.tree.serialization_checks import check_fit, check_sizes, check_tree
from sparkcart.tree.serialization_document import (
    array_from_json,
    array_to_json,
    read_decimal,
    refusing_damage,
    require,
    seal,
    typed_from_json,
    typed_to_json,
    unseal,
)
from sparkcart.tree.tree import Tree

_NODE_COLUMNS = {
    "left": np.int64,
    "default_side": np.int8,
    "count": np.int64,
    "label": np.int64,
    "variance": np.float64,
    "share": np.float64,
    "risk": np.float64,
    "alpha": np.float64,
}
_CLASS_COLUMNS = ("totals", "value")
_CONDITION_COLUMNS = ("node", "role", "column", "form", "low_side", "missing_side", "strength", "association")
_PATH_COLUMNS = {
    "alpha": np.float64,
    "leaves": np.int64,
    "risk": np.float64,
    "validation_risk": np.float64,
    "standard_error": np.float64,
}


def tree_to_json(tree: Tree) -> str:
    return seal("tree", {"tree": _tree_part(tree)})


def tree_from_json(text: str | bytes) -> Tree:
    with refusing_damage():
        return _read_tree(unseal(text, "tree")["tree"])


def fitted_to_json(fitted: Fitted) -> str:
    return seal("fit", {"fit": fit_part(fitted)})


def fitted_from_json(text: str | bytes) -> Fitted:
    with refusing_damage():
        return read_fit(unseal(text, "fit")["fit"])


def fit_part(fitted: Fitted) -> dict[str, Any]:
    summary = _record_part(fitted.summary, phases=[asdict(phase) for phase in fitted.summary.phases])
    return {
        "grown": _tree_part(fitted.grown),
        "alpha": typed_to_json(fitted.alpha),
        "path": {
            name: array_to_json(np.asarray(getattr(fitted.path, name), kind)) for name, kind in _PATH_COLUMNS.items()
        },
        "summary": summary,
    }


def read_fit(part: dict[str, Any]) -> Fitted:
    steps, alpha = len(part["path"]["alpha"]), typed_from_json(part["alpha"])
    path = PruningPath(
        **{name: array_from_json(part["path"], name, kind, steps) for name, kind in _PATH_COLUMNS.items()}
    )
    summary = _read_record(Summary, part["summary"])
    fitted = Fitted(_read_tree(part["grown"]), None if alpha is None else float(alpha), path, summary)
    check_fit(fitted)
    return fitted


def _record_part(record: Any, **replaced: Any) -> dict[str, Any]:
    return {
        field.name: typed_to_json(replaced.get(field.name, getattr(record, field.name))) for field in fields(record)
    }


@cache
def _adapter(kind: type) -> TypeAdapter:
    return TypeAdapter(kind)


def _read_record(kind: type, part: dict[str, Any]) -> Any:
    return _adapter(kind).validate_python({name: typed_from_json(value) for name, value in part.items()})


def _tree_part(tree: Tree) -> dict[str, Any]:
    conditions, levels = compact_levels(tree.conditions, tree.levels)
    nodes = {name: np.asarray(getattr(tree, name), kind) for name, kind in _NODE_COLUMNS.items()}
    nodes |= {name: getattr(tree, name) for name in _CLASS_COLUMNS}
    return {
        "features": [_record_part(feature) for feature in tree.features],
        "target": _record_part(tree.target),
        "impurity": tree.impurity,
        "nodes": {name: array_to_json(values) for name, values in nodes.items()},
        "conditions": {
            **{name: array_to_json(conditions[name]) for name in _CONDITION_COLUMNS},
            "threshold": [_threshold_part(threshold) for threshold in tree.thresholds],
            "level_count": array_to_json(conditions["stop"] - conditions["start"]),
        },
        "levels": array_to_json(levels),
    }


def _read_tree(part: dict[str, Any]) -> Tree:
    nodes, classes = len(part["nodes"]["left"]), len(part["target"]["classes"])
    most_levels = max((len(feature["levels"]) for feature in part["features"]), default=0)
    check_sizes(len(part["features"]), classes, most_levels, nodes)

    features = tuple(_read_record(Feature, feature) for feature in part["features"])
    arrays = {name: array_from_json(part["nodes"], name, kind, nodes) for name, kind in _NODE_COLUMNS.items()}
    width = max(classes, 1)
    for name in _CLASS_COLUMNS:
        arrays[name] = array_from_json(part["nodes"], name, np.float64, nodes * width).reshape(nodes, width)
    conditions, thresholds = _read_conditions(part["conditions"], features)
    levels = array_from_json(part, "levels", np.int32, int(conditions["stop"].max(initial=0)))
    target = _read_record(Target, part["target"])
    tree = Tree(features, target, part["impurity"], conditions, thresholds, levels, **arrays)
    check_tree(tree)
    return tree


def _read_conditions(table: dict[str, Any], features: tuple[Feature, ...]) -> tuple[np.ndarray, np.ndarray]:
    size = len(table["threshold"])
    conditions = np.zeros(size, CONDITION)
    for name in _CONDITION_COLUMNS:
        conditions[name] = array_from_json(table, name, CONDITION[name], size)
    level_counts = array_from_json(table, "level_count", np.int32, size)
    require((level_counts >= 0).all(), "a condition lists fewer than no levels")
    conditions["stop"] = np.cumsum(level_counts, dtype=np.int64)
    conditions["start"] = conditions["stop"] - level_counts

    columns = conditions["column"]
    require(((columns >= 0) & (columns < len(features))).all(), "a condition reads a column that does not exist")
    readers = [_THRESHOLD_READERS.get(feature.kind, _read_position) for feature in features]
    thresholds = np.empty(size, object)
    thresholds[:] = [
        None if spelling is None else readers[column](spelling)
        for column, spelling in zip(columns.tolist(), table["threshold"])
    ]
    return conditions, thresholds


def _threshold_part(threshold: Any) -> Any:
    """Untagged, since the column's kind gives the type."""
    spelling = typed_to_json(threshold)
    return next(iter(spelling.values())) if isinstance(spelling, dict) else spelling


def _read_float(spelling: Any) -> float:
    require(type(spelling) in (float, int) or spelling in ("-inf", "inf"), "a threshold is not a number")
    return float(spelling)


def _read_position(spelling: Any) -> int:
    require(type(spelling) is int, "a cut between levels is not a whole number")
    return spelling


def _read_moment(spelling: str) -> datetime:
    moment = datetime.fromisoformat(spelling)
    require(moment.tzinfo is None, "a timestamp threshold has a time zone")
    return moment


_THRESHOLD_READERS: dict[Kind, Callable[[Any], Any]] = {
    Kind.FLOAT: _read_float,
    Kind.EXACT: read_decimal,
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: _read_moment,
}
