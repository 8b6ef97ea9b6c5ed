"""Exact CART decision trees on Spark, from raw columns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparkcart.errors import SparkCartError

if TYPE_CHECKING:
    from sparkcart.ml.estimators import CARTClassifier, CARTRegressor
    from sparkcart.ml.evaluator import CARTEvaluator
    from sparkcart.ml.models import CARTClassificationModel, CARTRegressionModel
    from sparkcart.tree.tree import Tree

__all__ = [
    "CARTClassificationModel",
    "CARTClassifier",
    "CARTEvaluator",
    "CARTRegressionModel",
    "CARTRegressor",
    "SparkCartError",
    "Tree",
]

# Lazy, so that scoring with `Tree` and the executors' tasks never import pyspark.ml.
_HOMES = {
    "CARTClassificationModel": "ml.models",
    "CARTClassifier": "ml.estimators",
    "CARTEvaluator": "ml.evaluator",
    "CARTRegressionModel": "ml.models",
    "CARTRegressor": "ml.estimators",
    "Tree": "tree.tree",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparkcart' has no attribute {name!r}")
    return getattr(import_module(f"sparkcart.{_HOMES[name]}"), name)
