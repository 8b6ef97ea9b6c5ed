"""Checks and reads the columns that are not inputs: the label, the weights, and those that decide folds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.data.plan import EXPOSURE, FOLD, FREQUENCY, GROUP, HELD, LABEL, WEIGHT, ReadPlan
from sparkcart.data.raw_block import BadRows, Dictionary

_GREATEST_AMOUNT = 1e100  # sums of these must not overflow


def usable_rows(plan: ReadPlan, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, float]:
    """The rows that have a label and some weight, and the number of rows that lack only the label."""
    copies = _amounts(plan, batch, FREQUENCY) if FREQUENCY in plan.roles else np.ones(len(batch))
    if WEIGHT in plan.roles:
        copies = copies * (_amounts(plan, batch, WEIGHT) > 0)
    is_unlabelled = pc.is_null(batch[LABEL], nan_is_null=True).to_numpy(zero_copy_only=False)
    if EXPOSURE in plan.roles:
        is_unexposed = _amounts(plan, batch, EXPOSURE) == 0
        if (is_unexposed & (copies > 0) & (_doubles(batch[LABEL]) > 0)).any():
            raise BadRows(
                f"exposureCol {plan.roles[EXPOSURE]!r} is 0 in a row that has events, whose rate would be infinite. "
                "Correct or filter such rows."
            )
        copies = copies * ~is_unexposed
    is_usable = (copies > 0) & ~is_unlabelled
    return batch if is_usable.all() else batch.filter(pa.array(is_usable)), copies[is_unlabelled].sum()


def read_roles(plan: ReadPlan, parts: dict[str, list[pa.Array]]) -> tuple[dict[str, Dictionary], dict[str, np.ndarray]]:
    """The `role_categories` and `role_numbers` of a raw block, from each role's values batch by batch."""
    categories: dict[str, Dictionary] = {}
    numbers = {role: _doubles(pa.concat_arrays(parts[role])) for role in (FREQUENCY, WEIGHT) if role in plan.roles}
    if plan.is_regression:
        numbers[LABEL] = _doubles(pa.concat_arrays(parts[LABEL]))
        if EXPOSURE in plan.roles:
            exposure = _doubles(pa.concat_arrays(parts[EXPOSURE]))
            numbers[LABEL], numbers[WEIGHT] = numbers[LABEL] / exposure, numbers.get(WEIGHT, 1.0) * exposure
        extreme = max(numbers[LABEL].min(), numbers[LABEL].max(), key=abs)
        if abs(extreme) > _GREATEST_AMOUNT:
            raise BadRows(
                f"labelCol {plan.roles[LABEL]!r} holds {extreme}, but a regression's label must be finite and "
                f"within {_GREATEST_AMOUNT:g} of 0. Filter such rows out, or set their label to null."
            )
    else:
        categories[LABEL] = Dictionary.of(parts[LABEL], plan.roles[LABEL])

    for role, setting in ((FOLD, "foldCol"), (HELD, "validationIndicatorCol")):
        if role in plan.roles:
            categories[FOLD] = Dictionary.of(parts[role], plan.roles[role])
            if categories[FOLD].indexes.min() < 0:
                raise BadRows(f"{setting} {plan.roles[role]!r} holds a null, but every row needs a value. Fill it in.")
    if GROUP in plan.roles:
        numbers[GROUP] = Dictionary.of(parts[GROUP], plan.roles[GROUP]).row_hashes()
    return categories, numbers


def _doubles(values: pa.Array) -> np.ndarray:
    """Nulls become NaN."""
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)


def _amounts(plan: ReadPlan, batch: pa.RecordBatch, role: str) -> np.ndarray:
    amounts = _doubles(batch[role])
    is_good = (amounts >= 0) & (amounts <= _GREATEST_AMOUNT)
    if role == FREQUENCY:
        is_good &= (amounts == np.floor(amounts)) & (amounts <= 2**53)
    if not is_good.all():
        bad = batch[role][int(is_good.argmin())].as_py()
        allowed = "a whole number" if role == FREQUENCY else "a finite number"
        raise BadRows(
            f"{role}Col {plan.roles[role]!r} holds {'null' if bad is None else bad}, but each value must be "
            f"{allowed} of 0 or more. Fill or filter such rows; 0 leaves a row out."
        )
    return amounts
