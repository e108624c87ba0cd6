"""What Grafana does with a dashboard's JSON short of drawing it: variables, macros, queries and links."""

import csv
import io
import json
import re
import subprocess
import time
import urllib.parse
from datetime import datetime, timezone

from integration.postgres import program
from support import ROOT

FOLDER = ROOT / "helm/lockstep/files/dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
ALL, NULL = "$__all", "<null>"
# Grafana's own pattern also takes $name and [[name]], so a query must not hold those by accident.
VARIABLE = re.compile(r"\$(\w+)|\[\[(\w+?)(?::\w+)?\]\]|\$\{(\w+)(?:\.([^:}]+))?(?::([^}]+))?\}")
TYPES = {
    "text": ("text", str),
    "integer": ("number", int),
    "bigint": ("number", int),
    "double precision": ("number", float),
    "timestamp with time zone": ("time", lambda text: datetime.fromisoformat(text).timestamp()),
}


def parts_of(dashboard):
    """All that has a query, by its title or name."""
    parts = [(panel["title"], panel) for panel in dashboard["panels"] if panel["type"] != "row"]
    parts += [(mark["name"], mark) for mark in dashboard.get("annotations", {}).get("list", [])]
    parts += [
        ("$" + item["name"], item) for item in dashboard["templating"]["list"] if item["type"] == "query"
    ]
    assert len(dict(parts)) == len(parts)
    return dict(parts)


def select(url, sql):
    """Returns each column's kind, and the rows."""
    command = [program("psql"), "-XqAw", "--csv", "-t", "-P", f"null={NULL}", "-v", "ON_ERROR_STOP=1", url]
    script = f"{sql}\n\\gdesc\n\\echo\n\\g\n"
    result = subprocess.run(command, input=script, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, f"{result.stderr}\n{sql}"
    description, _, body = result.stdout.partition("\n\n")
    columns = {name: TYPES[kind] for name, kind in csv.reader(io.StringIO(description))}
    rows = [
        {name: None if cell == NULL else read(cell) for (name, (_, read)), cell in zip(columns.items(), row)}
        for row in csv.reader(io.StringIO(body))
    ]
    return {name: kind for name, (kind, _) in columns.items()}, rows


def milliseconds(text):
    hours = re.fullmatch(r"now(?:-(\d+)h)?", text)
    return (time.time() - 3600 * int(hours[1] or 0)) * 1000 if hours else int(text)


def check_plot(panel, kinds, rows):
    x = panel["options"].get("xField", "time")
    assert list(kinds)[0] == x and kinds[x] == ("time" if panel["type"] == "timeseries" else "number")
    places = [row[x] for row in rows]
    assert None not in places and places == sorted(places)
    steps = {step["id"]: step["options"] for step in panel.get("transformations", [])}
    parted = steps.get("partitionByValues", {}).get("fields", [])
    assert [name for name, kind in kinds.items() if kind == "text"] == parted
    assert all(kinds[name] == "number" for name in kinds if name not in [x, *parted])
    if parted and panel["type"] == "trend":
        assert list(steps)[-1] == "joinByField" and steps["joinByField"]["byField"] == x


def check_shape(part, kinds, rows):
    """What each type of panel, variable and annotation needs of its frame."""
    numbers = [row[name] for row in rows for name in kinds if kinds[name] == "number"]
    assert all(number is None or abs(number) < float("inf") for number in numbers)
    kind = part.get("type", "annotation")
    if kind in ("timeseries", "trend"):
        check_plot(part, kinds, rows)
    elif kind == "barchart":
        assert kinds[part["options"]["xField"]] == "text" and set(list(kinds.values())[1:]) == {"number"}
    elif kind == "stat":
        assert len(rows) == 1 and set(kinds.values()) == {"number"}
    elif kind == "table":
        for step in part.get("transformations", []):
            assert set(step["options"].values()) == set(kinds)
        assert {item["matcher"]["options"] for item in part["fieldConfig"]["overrides"]} <= set(kinds)
    elif kind == "query":
        assert kinds == {"__text": "text", "__value": "text"}
        assert len({row["__text"] for row in rows}) == len({row["__value"] for row in rows}) == len(rows)
    else:
        assert kind == "annotation" and kinds == {"time": "time", "text": "text"}


class Page:
    """A dashboard as it is opened from an address such as /d/UID?var-run=X&from=1&to=now."""

    asked = set()

    def __init__(self, database_url, address):
        path, _, query = address.partition("?")
        self.database_url, self.given = database_url, urllib.parse.parse_qs(query)
        self.dashboard = DASHBOARDS[path.removeprefix("/d/")]
        self.parts = parts_of(self.dashboard)
        self.variables = {item["name"]: item for item in self.dashboard["templating"]["list"]}
        self.range = [self.given.get(end, [self.dashboard["time"][end]])[0] for end in ("from", "to")]
        self.offered = {}

    def options(self, name):
        """From the text that is shown to the value."""
        if name not in self.offered:
            variable = self.variables[name]
            if variable["type"] == "custom":
                self.offered[name] = {word: word for word in variable["query"].split(",")}
            else:
                self.offered[name] = {row["__text"]: row["__value"] for row in self.rows("$" + name)}
        return self.offered[name]

    def selection(self, name):
        """A value that is not offered gives way to All, or else to the first option."""
        variable = self.variables[name]
        given = self.given.get(f"var-{name}", [variable.get("current", {}).get("value", "")])
        if given == ["All"] and variable.get("includeAll"):
            return [ALL]
        if variable["type"] in ("textbox", "datasource") or given == [ALL]:
            return given
        offered = list(self.options(name).values())
        return [value for value in given if value in offered] or (
            [ALL] if variable.get("includeAll") else offered[:1]
        )

    def format(self, name, how, values):
        if how == "queryparam":
            return urllib.parse.urlencode({f"var-{name}": values}, doseq=True)
        if values == [ALL]:
            if "allValue" in self.variables[name]:
                return self.variables[name]["allValue"]
            values = self.options(name).values()
        if how == "sqlstring":
            return ",".join("'" + value.replace("'", "''").replace('"', '\\"') + "'" for value in values)
        (value,) = values
        return {"percentencode": urllib.parse.quote(value, safe=""), None: value}[how]

    def interpolate(self, text, row=None, **scoped):
        def replace(match):
            name = match[1] or match[2] or match[3]
            if name == "__data":
                return row[match[4].removeprefix("fields.")]
            if name not in self.variables:
                assert name.startswith("__time"), f"there is no variable {name}"
                return match[0]
            return self.format(name, match[5], [scoped[name]] if name in scoped else self.selection(name))

        return VARIABLE.sub(replace, text)

    def expand_macros(self, sql):
        """The server does this after the browser has put in the variables, and also inside strings."""
        start, end = (
            datetime.fromtimestamp(milliseconds(end) / 1000, timezone.utc).strftime("'%Y-%m-%dT%H:%M:%S.%fZ'")
            for end in self.range
        )
        macros = {"__timeFrom": start, "__timeTo": end, "__timeFilter": f"{{}} BETWEEN {start} AND {end}"}
        return re.sub(r"\$(\w+)\(([^)]*)\)", lambda match: macros[match[1]].format(match[2]), sql)

    def sql(self, title, metric=None):
        part = self.parts[title]
        assert part["datasource"] == {"type": "grafana-postgresql-datasource", "uid": "${datasource}"}
        (target,) = part.get("targets") or [part.get("target") or {"rawSql": part["query"]}]
        scoped = {part["repeat"]: self.options(part["repeat"])[metric]} if metric else {}
        return self.expand_macros(self.interpolate(target["rawSql"], **scoped))

    def rows(self, title, metric=None):
        """`metric` picks, by the text that is shown, one copy of a repeated panel."""
        kinds, rows = select(self.database_url, self.sql(title, metric))
        check_shape(self.parts[title], kinds, rows)
        Page.asked.add((self.dashboard["uid"], title))
        return rows

    def series(self, title, metric=None):
        """The (x, value) pairs of each line."""
        lines = {}
        for row in self.rows(title, metric):
            x, name, value = row.values()
            lines.setdefault(name, []).append((x, value))
        return lines

    def follow_link(self, title):
        (link,) = [link for link in self.dashboard["links"] if link["title"] == title]
        return Page(self.database_url, self.interpolate(link["url"]))

    def follow_row(self, title, row):
        overrides = self.parts[title]["fieldConfig"]["overrides"]
        ((link,),) = [
            item["value"] for each in overrides for item in each["properties"] if item["id"] == "links"
        ]
        return Page(self.database_url, self.interpolate(link["url"], row))
