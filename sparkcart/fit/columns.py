"""The input columns, resolved against the profile: which are kept, their categories, and their bins."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkcart.data.bins import MOST_RANKS, RANKED, SPARSE, Bins, ColumnBins, quantile_bins, sparse_bins
from sparkcart.data.encoding import InputEncoding
from sparkcart.data.identifiers import has_identifier_name, is_nearly_unique
from sparkcart.data.plan import PlannedInput, ReadPlan
from sparkcart.data.profile import Profile
from sparkcart.data.profiling import numeric_inputs
from sparkcart.data.thresholds import KeyScale, equal_frequency_grid
from sparkcart.errors import SparkCartError, suggestion
from sparkcart.fit.misread_text import refuse_misread_text
from sparkcart.fit.missing_values import suspect_code
from sparkcart.limits import MAX_LEVEL_BYTES, MAX_LEVELS
from sparkcart.passes.executor import Executor
from sparkcart.passes.table_requests import CategoriesRequest
from sparkcart.settings import Settings
from sparkcart.tree.keys import LOWEST
from sparkcart.tree.routing import MISSING
from sparkcart.tree.schema import Feature, Kind

_IDENTIFIER = "nearly every value is distinct, like an identifier; name it in featuresCols to use it"
_LABEL_SOURCE = "the label was indexed from it"


@dataclass(frozen=True)
class TableColumns:
    scales: list[KeyScale]
    encoding: InputEncoding
    excluded: dict[str, str]  # column -> the reason
    suspect_codes: dict[str, tuple[float, float]]  # as in Summary

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(scale.feature for scale in self.scales)

    @cached_property
    def category_counts(self) -> np.ndarray:
        """0 for an ordered column."""
        return np.array([len(f.levels) if f.kind is Kind.NOMINAL else 0 for f in self.features], np.int64)


class _Column(NamedTuple):
    scale: KeyScale
    bins: ColumnBins
    raw_bins: ColumnBins


class ColumnResolver:
    def __init__(self, plan: ReadPlan, profile: Profile, settings: Settings, raw_table: Executor) -> None:
        assert profile.key_sample is not None and profile.few_keys is not None
        self._plan, self._profile, self._settings, self._raw_table = plan, profile, settings, raw_table
        self._samples = dict(zip(numeric_inputs(plan), profile.key_sample.values))
        self._sampled_copies = profile.key_sample.totals[0]
        self._few_keys = {position: profile.few_keys.keys[i] for i, position in enumerate(profile.few_keys.inputs)}

    def resolve(self, exact: Collection[int]) -> TableColumns:
        """`exact` lists the inputs that maxBins does not apply to."""
        plan, reasons = self._plan, self._reasons_to_leave_out()
        excluded = plan.excluded | {plan.inputs[position].feature.name: reason for position, reason in reasons.items()}
        kept = [position for position in range(len(plan.inputs)) if position not in reasons]
        if not kept:
            listed = "; ".join(f"{name!r}: {reason}" for name, reason in excluded.items())
            raise SparkCartError(f"No input column is left ({listed}). Name the inputs in featuresCols.")

        columns, categories = [], {}
        for position in kept:
            if plan.inputs[position].has_dictionary:
                scale, categories[position] = _with_categories(plan.inputs[position], self._all_values(position).sort())
                keys = np.arange(len(categories[position]))
                own_bins = ColumnBins(RANKED, keys) if len(keys) <= MOST_RANKS else quantile_bins(keys, False)
                columns.append(_Column(scale, own_bins, own_bins))
            else:
                columns.append(self._numeric_column(position, None if position in exact else self._settings.max_bins))
        scales, column_bins, raw_bins = map(list, zip(*columns))
        shares = (self._profile.missing_rows[kept] / self._profile.rows).tolist()
        rounds = self._settings.round_thresholds
        scales = [
            replace(s, feature=replace(s.feature, missing_share=share), rounds=rounds)
            for s, share in zip(scales, shares)
        ]
        is_gridded, bins = np.array([column.scale.grid is not None for column in columns]), Bins.of(column_bins)
        encoding = InputEncoding(
            inputs=np.array(kept),
            categories=categories,
            bins=bins,
            raw_bins=Bins.of(raw_bins) if is_gridded.any() else bins,
            is_gridded=is_gridded,
            salts=plan.salts[kept],
        )
        codes = {
            scale.feature.name: code
            for position, scale in zip(kept, scales)
            if position in self._samples
            and (code := suspect_code(scale, self._samples[position], self._sampled_copies))
        }
        return TableColumns(scales, encoding, excluded, codes)

    def _reasons_to_leave_out(self) -> dict[int, str]:
        plan, profile = self._plan, self._profile
        reasons = {position: _IDENTIFIER for position in profile.distinct if is_nearly_unique(profile, position)}
        certain = {position for position in reasons if has_identifier_name(plan.inputs[position].feature.name)}
        for position in profile.categories if plan.target.class_names else ():
            column = plan.inputs[position]
            if column.is_default and column.feature.dtype == "string" and position not in profile.unlike_label:
                reasons[position] = _LABEL_SOURCE
                certain.add(position)
        refuse_misread_text(plan, profile, self._settings, certain)
        return dict(sorted(reasons.items()))

    def _numeric_column(self, position: int, max_bins: int | None) -> _Column:
        column, sample = self._plan.inputs[position], self._samples[position]
        if self._profile.least_bigints[position].all():
            raise SparkCartError(
                f"Column {column.feature.name!r} holds both {MISSING} and {LOWEST}, the one pair of bigints "
                "that cannot be told apart. Cast it to decimal(20,0)."
            )
        scale, is_float = (
            KeyScale(column.feature, column.digits, rounds=self._settings.round_thresholds),
            column.feature.kind is Kind.FLOAT,
        )
        if max_bins:
            grid = equal_frequency_grid(sample, self._sampled_copies, max_bins)
            lows = np.concatenate([[LOWEST], scale.middles(*grid.T) + 1])
            zero_bin, storage = int(np.count_nonzero(lows <= 0)) - 1, SPARSE if column.is_sparse else RANKED
            bins = ColumnBins(storage, np.arange(len(lows)) - zero_bin)
            return _Column(replace(scale, grid=grid, zero_bin=zero_bin), bins, ColumnBins(storage, lows, is_float))
        if column.is_sparse:
            bins = sparse_bins(sample)
        elif position in self._few_keys:
            keys = self._few_keys[position]
            bins = ColumnBins(RANKED, keys[keys != MISSING], is_float)
        else:
            bins = quantile_bins(sample, is_float)
        return _Column(scale, bins, bins)

    def _all_values(self, position: int) -> pa.Array:
        column, values = self._plan.inputs[position], self._profile.categories[position].listed.values
        if values is None:
            values = self._raw_table.run([CategoriesRequest(position)])[0][0].values
        if values is None:
            kind = "distinct values that need over 18 digits" if column.is_ranked else "levels"
            fix = "Cast it to double, or round it." if column.is_ranked else "Leave it out, or merge its rare levels."
            raise SparkCartError(
                f"Column {column.feature.name!r} has more than the limit of {MAX_LEVELS:,} {kind}, or of "
                f"{MAX_LEVEL_BYTES >> 20} MB of them. {fix}"
            )
        return values


def _with_categories(column: PlannedInput, values: pa.Array) -> tuple[KeyScale, pa.Array]:
    """The column's scale, and its categories in the order of their keys."""
    feature, seen = column.feature, tuple(values.to_pylist())
    if column.is_ranked:
        return KeyScale(feature, ranked=seen), values
    if not all(np.isfinite(category) for category in seen if isinstance(category, float)):
        raise SparkCartError(f"Column {feature.name!r} holds an infinity, which cannot be a level. Set it to null.")
    if not feature.levels:
        return KeyScale(replace(feature, levels=seen)), values
    declared = set(feature.levels)
    if stray := [category for category in seen if category not in declared]:
        where = "ordinalCols" if feature.kind is Kind.ORDINAL and not feature.level_names else "its metadata"
        raise SparkCartError(
            f"Column {feature.name!r} holds {stray[0]!r}, which {where} does not list. List every level, or set "
            f"the others to null.{suggestion(str(stray[0]), map(str, feature.levels))}"
        )
    return KeyScale(feature), pa.array(feature.levels, values.type)
