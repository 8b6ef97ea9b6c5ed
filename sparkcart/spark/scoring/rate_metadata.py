"""What a Poisson tree's prediction column says of itself, for an evaluator that sees only the scored table."""

from typing import Any

from pyspark.sql.types import StructField

_KEY = "sparkcart.exposureCol"


def rate_metadata(exposure_col: str | None) -> dict[str, Any]:
    return {_KEY: exposure_col or ""}


def holds_rates(field: StructField) -> bool:
    return _KEY in (field.metadata or {})


def read_exposure_col(field: StructField) -> str | None:
    return (field.metadata or {}).get(_KEY) or None
