"""Writes figures into docs/performance.md, between its markers, and draws the chart from that page."""

import re
from pathlib import Path

from bench.harness import Failed
from bench.results import SPEED, Result

INK, BAR, FAINT_BAR = "#1f2328", "#0969da", "#8c959f"


def block(name: str, page: str) -> re.Match[str]:
    if not (found := re.search(f"<!-- {name} -->\n(.*?)<!-- /{name} -->", page, re.DOTALL)):
        raise Failed(f"the page has no <!-- {name} --> and <!-- /{name} -->")
    return found


def replace(name: str, text: str, page: str) -> str:
    begin, end = block(name, page).span(1)
    return f"{page[:begin]}\n{text}\n\n{page[end:]}"


def rewrite(page: str, hardware: str, results: dict[str, Result]) -> str:
    for name, result in results.items():
        page = replace(name, f"{result.markdown()}\n\n{hardware}", page)
    return page


def speedups(page: str) -> list[tuple[str, str, float]]:
    """The measure, the peer and the ratio of each row that compares speed with something."""
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines())
    return [
        (row[0], row[2], float(row[4].partition("×")[0]))
        for row in rows
        if len(row) == 6 and row[2] and row[4].endswith(f"× {SPEED}")
    ]


def draw(bars: list[tuple[str, str, float]], path: Path) -> None:
    """On a white ground of its own, so that it reads the same on a dark page."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lockstep", "text.color": INK})
    figure = Figure(figsize=(9, 1.1 + 0.3 * len(bars)), facecolor="white", layout="constrained")
    axes = figure.subplots()
    labels = [f"{what} / {peer}" for what, peer, _ in bars]
    ratios = [ratio for _, _, ratio in bars]
    drawn = axes.barh(
        labels, ratios, height=0.65, color=[BAR if ratio >= 1 else FAINT_BAR for ratio in ratios]
    )
    for label in axes.bar_label(drawn, fmt="%.2f×", padding=4):
        label.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 1})
    axes.axvline(1, color=INK, linewidth=1, linestyle="--", zorder=1)
    axes.set_xlabel("Lockstep's speed ÷ the peer's (1 is level)")
    axes.set_xlim(0, 1.12 * max(1, *ratios))
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(path: Path, hardware: str, results: dict[str, Result]) -> None:
    page = rewrite(path.read_text(), hardware, results)
    if bars := speedups(page):
        draw(bars, path.with_suffix(".svg"))
    path.write_text(page)
