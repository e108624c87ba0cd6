"""The queries in sql/. `{{NAME A B}}` stands for sql/parts/NAME.sql, with A for its @1 and B for its @2."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent / "sql"


def query(name: str) -> str:
    """Without its comments, in which Grafana would expand macros and variables too."""
    lines = (FOLDER / f"{name}.sql").read_text(encoding="utf-8").splitlines()
    return "\n".join(expand(line) for line in lines if not line.lstrip().startswith("--"))


def expand(line: str) -> str:
    indent = " " * (len(line) - len(line.lstrip()))

    def part(match: re.Match[str]) -> str:
        name, *arguments = match[1].split()
        text = re.sub(r"@(\d)", lambda place: arguments[int(place[1]) - 1], query(f"parts/{name}"))
        return text.replace("\n", "\n" + indent)

    return re.sub(r"\{\{(.+?)\}\}", part, line)
