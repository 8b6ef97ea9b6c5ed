"""A row's largest contributions, in words. Arrow writes the text, so no Python runs for each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcart.tree.keys import plain_levels
from sparkcart.tree.schema import Feature, Target

MOST_REASONS = 3
_NOISE = 1e-9  # of the row's largest contribution


def reasons(contributions: np.ndarray, features: list[Feature], values: list[pa.Array], target: Target) -> pa.Array:
    """A list of sentences for each row, strongest first. `contributions` is (rows, len(features))."""
    sizes = np.abs(contributions)
    top = np.argsort(-sizes, axis=1, kind="stable")[:, :MOST_REASONS]
    top_sizes = np.take_along_axis(sizes, top, axis=1)
    counts = top_sizes > top_sizes[:, :1] * _NOISE
    rows, columns = np.nonzero(counts)[0], top[counts]
    offsets = pa.array(np.concatenate([[0], counts.sum(axis=1).cumsum()]), pa.int32())

    by_column = np.argsort(columns, kind="stable")
    cited, starts = np.unique(columns[by_column], return_index=True)
    facts = [
        _facts(features[column], values[column].take(these))
        for column, these in zip(cited, np.split(rows[by_column], starts[1:]))
    ]
    amounts = contributions[rows, columns]
    sizes_told = pa.array(_rounded(np.abs(amounts))).dictionary_encode()  # few are distinct, and writing one is slow
    sentences = pc.binary_join_element_wise(
        pa.chunked_array(facts, pa.string()).combine_chunks().take(np.argsort(by_column)),
        pc.if_else(amounts > 0, "raises", "lowers"),
        f"{outcome_words(target)} by",
        sizes_told.dictionary.cast(pa.string()).take(sizes_told.indices),
        " ",
    )
    return pa.ListArray.from_arrays(offsets, sentences)


def outcome_words(target: Target) -> str:
    """The output that is explained."""
    if target.is_regression:
        return f"the predicted {target.name}"
    return f"the probability of {target.name} = {target.class_name(target.positive or 0)}"


def _facts(feature: Feature, values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    if pa.types.is_timestamp(values.type):
        text = values.cast(pa.timestamp("us", values.type.tz and "UTC")).cast(pa.timestamp("us")).cast(pa.string())
        text = pc.replace_substring(text, ".000000", "")
        text = pc.binary_join_element_wise(text, " UTC" if feature.dtype == "timestamp" else "", "")
    else:
        text = values.cast(pa.string())
    if feature.level_names:
        places = pc.index_in(plain_levels(values.cast(pa.float64())), pa.array(map(float, feature.levels)))
        text = pc.coalesce(pa.array(feature.level_names).take(places), text)
    text = pc.if_else(pc.equal(text, ""), "''", text)
    return pc.binary_join_element_wise(f"{feature.name} = ", text, "").fill_null(f"a missing {feature.name}")


def _rounded(sizes: np.ndarray) -> np.ndarray:
    """To three significant digits. Powers of ten above 1 are exact, so the results print without a tail."""
    places = np.clip(2 - np.floor(np.log10(sizes)), -300, 300)
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.round(sizes * up / down) * down / up
