"""The one kind of block that every form of a summary is drawn from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_MOST_LISTED = 8


@dataclass(frozen=True)
class Table:
    """Rows of plain text. Without a `header`, each row is a label and a sentence.

    `align` has a letter per column: "l" for text and "r" for numbers.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "ll"
    footnote: str = ""


def listing(names: Iterable[object], most: int = _MOST_LISTED) -> str:
    items = [str(name) for name in names]
    if len(items) <= most + 1:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most:,} more"
