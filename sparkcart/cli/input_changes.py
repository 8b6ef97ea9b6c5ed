"""What the score job says of unseen levels and new missing values, in its log and in a JSON file."""

import json

import pandas as pd

from sparkcart.export.words import counted, name_text

DRIFT_FILE = "_drift.json"  # readers of the scores pass over a name that starts with "_"

_MAX_EXAMPLE = 60


def changes_json(table: pd.DataFrame, model_uid: str, source: str) -> str:
    """`table` is from `InputWatch`."""
    content = {
        "model": model_uid,
        "input": source,
        "rows": table.attrs["rows"],
        "columns": json.loads(table.to_json(orient="records", double_precision=15)),
    }
    return json.dumps(content, indent=2) + "\n"


def changes_text(table: pd.DataFrame) -> str:
    lines = []
    for column in table.to_dict("records"):
        name = name_text(column["feature"])
        if column["unseenRows"]:
            rows, example = _rows(column["unseenRows"], column["unseenShare"]), column["unseenExample"][:_MAX_EXAMPLE]
            lines.append(f"Warning: {name} has a level that training never saw, such as {example!r}, in {rows}.")
        if column["hasNewMissing"]:
            rows, before = _rows(column["missingRows"], column["missingShare"]), column["trainingMissingShare"]
            training = "the model does not record training's share"
            if not pd.isna(before):
                training = f"in training, {_percent(before) if before else 'none'}"
            lines.append(f"Warning: {name} is missing in {rows}; {training}.")
    return "\n".join(lines) or "No input has an unseen level, or more missing values than in training."


def _rows(count: int, share: float) -> str:
    return f"{counted(count, 'row')} ({_percent(share)})"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
