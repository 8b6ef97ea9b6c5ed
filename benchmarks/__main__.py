"""Runs the named cases, or all of them, and prints a Markdown table. `deep:5` runs five pairs instead of three."""

import os
import sys

from benchmarks import against_mllib, explain, exports, hard_cases, in_memory, scale
from benchmarks.fits import warm_up

WITHOUT_SPARK = {
    "engine": in_memory.engine,
    "exports": exports.run,
    "explain": explain.run,
    "cold": in_memory.cold_start,
    "scale": scale.scale,
}
IN_ONE_APPLICATION = {
    "binary": against_mllib.binary,
    "regression": against_mllib.regression,
    "deep": against_mllib.deep,
    "wide": against_mllib.wide,
    "covertype": against_mllib.covertype,
    "small": against_mllib.small,
    "scoring": against_mllib.scoring,
    "grid": against_mllib.grid,
    "shapes": hard_cases.shapes,
    "method": hard_cases.method,
}
CASES = WITHOUT_SPARK | IN_ONE_APPLICATION

asked = [word.partition(":") for word in sys.argv[1:] or CASES]
if any(name not in CASES for name, _, _ in asked):
    sys.exit("The cases are: " + " ".join(CASES))
print("| Work | Measured | Target |\n|---|---|---|")
for name, _, pairs in asked:
    os.environ["PAIRS"] = pairs or "3"
    if name in IN_ONE_APPLICATION:
        warm_up()
    for result in CASES[name]():
        print("|", " | ".join(result), "|", flush=True)
