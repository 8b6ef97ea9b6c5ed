"""How many times slower than sparkcart's own plain fit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow.parquet as pq

from benchmarks.fits import ours, read
from benchmarks.tables import FOLDER, Columns, parquet
from benchmarks.timing import Result, ratio, rounds


def _classes(count: int, table: Columns) -> Columns:
    ranks = table["amount"].argsort().argsort()
    return table | {"label": (ranks * count // len(ranks)).astype(float)}


def _noise(table: Columns) -> Columns:
    return table | {"label": np.random.default_rng(0).permutation(table["label"])}


def _many_levels(table: Columns) -> Columns:
    level = (table["x24"] * 1e9).astype(int) % 50_000
    return table | {"x24": level.astype(str), "label": (table["amount"] + level % 2 - 0.5 > 0).astype(float)}


def _weighted(table: Columns) -> Columns:
    return table | {"w": np.random.default_rng(0).lognormal(0, 0.5, len(table["label"]))}


def _holes(table: Columns) -> Columns:
    random = np.random.default_rng(0)
    holed = {name: np.where(random.random(len(x)) < 0.1, np.nan, x) for name, x in table.items() if name[0] == "x"}
    return table | holed


def _rewritten(name: str, path: str, layout: object) -> str:
    folder = FOLDER.resolve() / name
    if not (folder / "_SUCCESS").exists():
        layout(read(path)).write.parquet(str(folder), mode="overwrite")
    return str(folder)


def _one_row_group(path: str) -> str:
    """Spark cannot split it, whereas it would merge a `coalesce(1)` with the fit's own."""
    file = FOLDER.resolve() / "giant.parquet"
    if not file.exists():
        table = pq.read_table(path)
        pq.write_table(table, file, row_group_size=len(table))
    return str(file)


def shapes() -> Iterator[Result]:
    rows = 2_000_000
    plain, seven = parquet("plain", rows), parquet("seven", rows, change=partial(_classes, 7))
    cases = {
        "A pure-noise label": partial(ours, parquet("noise", rows, change=_noise)),
        "100 classes": partial(ours, parquet("hundred", rows, change=partial(_classes, 100))),
        "A 50,000-level column": partial(ours, parquet("levels", rows, change=_many_levels)),
        "Sorted by its label": partial(ours, _rewritten("sorted", plain, lambda df: df.orderBy("label"))),
        "2,000 tiny partitions": lambda: ours(plain, layout=lambda df: df.repartition(2000)),
        "One giant partition": partial(ours, _one_row_group(plain)),
    }
    others = {
        "plain": partial(ours, plain),
        "gini": partial(ours, seven),
        "twoing": partial(ours, seven, impurity="twoing"),
    }
    times = rounds(others | cases)
    yield "2 M x 28: twoing over Gini, 7 classes", ratio(times, "twoing", "gini"), "at most 1.3x"
    for name in cases:
        yield f"2 M x 28: {name[0].lower()}{name[1:]}, over plain", ratio(times, name, "plain"), "at most 3x"


def method() -> Iterator[Result]:
    rows = 5_000_000
    works = {
        "plain": partial(ours, parquet("plain", rows)),
        "weights": partial(ours, parquet("weighted", rows, change=_weighted), weightCol="w"),
        "surrogates": partial(ours, parquet("holes", rows, change=_holes), missing="surrogate"),
    }
    times = rounds(works)
    yield "5 M x 28: weights, over plain", ratio(times, "weights", "plain"), "at most 1.3x"
    yield "5 M x 28: surrogates on 10 % missing, over plain", ratio(times, "surrogates", "plain"), "at most 2.5x"


def _claims(table: Columns) -> Columns:
    random = np.random.default_rng(0)
    years = random.uniform(0.1, 1, len(table["amount"]))
    return table | {"years": years, "amount": random.poisson(years * np.exp(table["amount"] / 2 - 1)).astype(float)}


def policy() -> Iterator[Result]:
    """Poisson is set beside least squares on the same counts, with their exposures as weights."""
    plain, claims = parquet("plain", 2_000_000), parquet("claims", 2_000_000, change=_claims)
    settings = {
        "maxLeaves": 12,
        "minEventsPerNode": 30,
        "missingValues": {f"x{column}": [-999, 9999] for column in range(28)},
        "roundThresholds": True,
    }
    works = {name: partial(ours, plain, **{name: value}) for name, value in settings.items()}
    works["plain"], works["squares"] = partial(ours, plain), partial(ours, claims, True, weightCol="years")
    works["poisson"] = partial(ours, claims, True, impurity="poisson", exposureCol="years")
    for name in ("minEventsPerNode", "poisson"):  # each has kernels of its own to load
        works[name]()
    times = rounds(works)
    for name in settings:
        yield f"2 M x 28: {name}, over plain", ratio(times, name, "plain"), "at most 1.3x"
    yield "2 M x 28: Poisson, over least squares", ratio(times, "poisson", "squares"), "at most 1.3x"
