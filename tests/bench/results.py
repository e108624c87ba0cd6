"""What a section measured, and how that reads as a table."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Any

Samples = list[float]
SPEED = "the speed"


@dataclass
class Row:
    """`value` is what the target bounds: a ratio of medians if `ratio_of` is set, or else in `unit`."""

    what: str
    unit: str = ""
    ours: Samples = field(default_factory=list)
    against: str = ""
    theirs: Samples = field(default_factory=list)
    value: float | None = None
    ratio_of: str = ""
    at_least: float | None = None
    at_most: float | None = None
    digits: int = 3

    def verdict(self) -> str:
        if self.value is None:
            return ""
        if self.at_least is not None:
            return f"≥ {self.at_least:g}: {'met' if self.value >= self.at_least else 'missed'}"
        if self.at_most is not None:
            return f"≤ {self.at_most:g}: {'met' if self.value <= self.at_most else 'missed'}"
        return ""

    def cells(self) -> list[str]:
        outcome = ""
        if self.value is not None:
            outcome = f"{self.value:.2f}× {self.ratio_of}" if self.ratio_of else f"{self.value:+.2g}"
        if self.value is not None and not self.ratio_of and not self.theirs:
            outcome = f"{number(self.value)} {self.unit}"
        ours, theirs = (summary(samples, self.unit, self.digits) for samples in (self.ours, self.theirs))
        return [self.what, ours, self.against, theirs, outcome, self.verdict()]


@dataclass
class Result:
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Markdown blocks that follow the rows.
    raw: dict[str, Samples] = field(default_factory=dict)  # Samples that no row shows, for the JSON.

    def markdown(self) -> str:
        header = ["Measure", "Lockstep", "Against", "Its figure", "Outcome", "Target"]
        tables = [table(header, [row.cells() for row in self.rows])] if self.rows else []
        return "\n\n".join(tables + self.notes)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Result":
        return Result([Row(**row) for row in saved["rows"]], saved["notes"], saved["raw"])


def ratio(above: Samples, below: Samples) -> float:
    return median(above) / median(below)


def number(value: float, digits: int = 3) -> str:
    """Rounds to significant digits, and never uses an exponent."""
    if value == 0:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


def summary(samples: Samples, unit: str, digits: int) -> str:
    """The median, and half the range as a share of it."""
    if not samples:
        return ""
    middle = median(samples)
    spread = (max(samples) - min(samples)) / 2 / abs(middle) if middle else 0
    text = f"{number(middle, digits)} {unit}".strip()
    return f"{text} ±{100 * spread:.0f}%" if spread >= 0.005 else text


def size_name(size: int) -> str:
    return f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
