"""The one error that bad settings or data raise."""

from collections.abc import Iterable
from difflib import get_close_matches


class SparkCartError(ValueError):
    """Bad settings or data. The message names the cause and the likely fix."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space; empty when none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(given.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
