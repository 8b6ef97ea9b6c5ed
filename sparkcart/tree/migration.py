"""Bringing the content of a document that was saved in an earlier format up to the present one."""

from typing import Any


def migrate(content: dict[str, Any], version: int) -> None:
    """Changes `content` in place. A record's field that has a default, such as `missing_values`, needs no step."""
    if version < 2:
        _add_vector_sizes(content)
        if "fit" in content:
            content["fit"]["off_path"] = None


def _add_vector_sizes(content: dict[str, Any]) -> None:
    """Format 1 shows a vector's size only where its settings prove that no slot was left out."""
    tree = content["fit"]["grown"] if "fit" in content else content.get("tree")
    if tree is None:  # an estimator
        return
    has_every_slot = "settings" in content and not content["settings"].get("excludeCols")
    sizes = {feature["vector"]: feature["slot"] + 1 for feature in tree["features"] if feature["vector"] is not None}
    for feature in tree["features"]:
        feature["vector_size"] = sizes.get(feature["vector"]) if has_every_slot else None
        feature["in_array"] = False
