"""Generated tables: normal, skewed and few-valued columns, some strong, some weak and some noise."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path("out/bench")
ROWS_PER_FILE = 625_000

Columns = dict[str, np.ndarray]


def generate(rows: int, columns: int = 28, seed: int = 0) -> Columns:
    """Doubles x0, x1, ... with a continuous `amount` and a two-class `label`, both noisy and nonlinear."""
    random = np.random.default_rng(seed)
    draw: list[Callable[[int], np.ndarray]] = [
        lambda i: random.standard_normal(rows),
        lambda i: random.lognormal(0, 1, rows),
        lambda i: random.standard_normal(rows) * 10 + 50,
        lambda i: random.integers(0, 3 + i % 17, rows).astype(float),
    ]
    x = [draw[i % 4](i) for i in range(columns)]
    strong = np.sin(2 * x[0]) + 0.6 * np.log(x[1]) * (x[3] > 2) + 0.5 * x[4] * (x[2] - 50) / 10 + 0.5 * (x[7] > 4)
    weak = sum(0.12 * (x[i] > np.median(x[i][:1000])) + 0.06 * x[i] / x[i][:1000].std() for i in range(8, 16))
    amount = strong + weak - 3 / 2 + random.standard_normal(rows)
    return {f"x{i}": values for i, values in enumerate(x)} | {"amount": amount, "label": (amount > 0).astype(float)}


def forest_like(table: Columns) -> Columns:
    """Ten whole-number columns, text columns of 4 and 40 levels, and seven classes."""
    soil = np.clip(table["x12"] * 7 + 20, 0, 39).astype(int)
    numbers = {f"x{i}": (table[f"x{i}"] * 100).astype(np.int32) for i in range(10)}
    label = np.digitize(np.sin(2 * table["x0"]) + np.sin(soil) + table["amount"] / 4, [-1.5, -0.2, 1, 1.4, 1.8, 2.1])
    return numbers | {"area": (table["x15"] % 4).astype(str), "soil": soil.astype(str), "label": label.astype(str)}


def parquet(name: str, rows: int, columns: int = 28, change: Callable[[Columns], Columns] = dict) -> str:
    """The path of the table, which is written the first time it is asked for."""
    folder = FOLDER / f"{name}-{rows}x{columns}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        step = min(ROWS_PER_FILE * 28 // columns, -(-rows // 2))
        for part, start in enumerate(range(0, rows, step)):
            table = change(generate(min(step, rows - start), columns, seed=part))
            arrays = {column: pa.array(values, from_pandas=True) for column, values in table.items()}
            pq.write_table(pa.table(arrays), folder / f"part-{part:04}.parquet")
        (folder / "_SUCCESS").touch()
    return str(folder.resolve())
