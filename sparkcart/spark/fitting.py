"""Fitting on a DataFrame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.sql import DataFrame

from sparkcart.learn.fitting import check_settings, fit_grid, sharing_a_table
from sparkcart.learn.ledger import Ledger
from sparkcart.learn.table.plan import Plan
from sparkcart.settings import Settings
from sparkcart.spark.schema.planning import planned, selected
from sparkcart.spark.store import UserTable, Workspace
from sparkcart.tree.fitted import Fitted


def fit(df: DataFrame, settings: Settings) -> Fitted:
    return fit_many(df, [settings])[0]


def fit_many(df: DataFrame, grid: Sequence[Settings]) -> list[Fitted]:
    """Settings that differ only in how the tree is grown or pruned share one read of the table."""
    fits: dict[int, Fitted] = {}
    for group in sharing_a_table(grid):
        members = [grid[position] for position in group]
        with opened(df, members) as (table, plan, ledger):
            fits.update(zip(group, fit_grid(table, plan, members, ledger)))
    return [fits[position] for position in range(len(grid))]


@contextmanager
def opened(df: DataFrame, grid: Sequence[Settings]) -> Iterator[tuple[UserTable, Plan, Ledger]]:
    """The table, checked and ready to pack. Whatever is cached or written for it goes when the block ends."""
    plan, ledger = planned(df, grid[0]), Ledger()
    for settings in grid:
        check_settings(plan, settings)
    frame, plan = selected(df, plan)
    with Workspace(df.sparkSession, grid[0].staging_dir, ledger) as workspace:
        yield UserTable(workspace, frame, plan.block_rows // 4), plan, ledger
