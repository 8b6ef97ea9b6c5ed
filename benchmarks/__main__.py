"""Runs the named cases, or all of them, and prints a Markdown table."""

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

if not set(sys.argv[1:]) <= CASES.keys():
    sys.exit("The cases are: " + " ".join(CASES))
print("| Work | Measured | Target |\n|---|---|---|")
for name in sys.argv[1:] or CASES:
    if name in IN_ONE_APPLICATION:
        warm_up()
    for result in CASES[name]():
        print("|", " | ".join(result), "|", flush=True)
