"""Panels, in Grafana's JSON model.

Every query is a table. Grafana's own "time series" format pads each series with NULL at the others' times,
which could not be told from the gaps that stand for NaN. Series are parted in the browser instead.
"""

from typing import Any

from queries import query

Json = dict[str, Any]

POSTGRES = "grafana-postgresql-datasource"
SOURCE = {"type": POSTGRES, "uid": "${datasource}"}
LEGEND: Json = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
TOOLTIP = {"mode": "multi", "sort": "desc"}
PHASE_COLORS = {"Running": "blue", "Succeeded": "green", "Failed": "red", "Restarting": "orange"}
BY_SERIES = {
    "id": "partitionByValues",
    "options": {"fields": ["series"], "keepFields": False, "naming": {"asLabels": True}},
}


def target(sql: str) -> Json:
    return {"refId": "A", "editorMode": "code", "format": "table", "rawQuery": True, "rawSql": query(sql)}


def override(field: str, properties: Json) -> Json:
    listed = [{"id": name, "value": value} for name, value in properties.items()]
    return {"matcher": {"id": "byName", "options": field}, "properties": listed}


def colored(color: str) -> Json:
    return {"color": {"mode": "fixed", "fixedColor": color}}


def dashed(field: str, color: str) -> Json:
    style = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "custom.showPoints": "never"}
    return override(field, {**colored(color), **style})


def panel(
    kind: str, title: str, sql: str, about: str, options: Json, defaults: Json, *overrides: Json
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "targets": [{**target(sql), "datasource": SOURCE}],
        "options": options,
        "fieldConfig": {"defaults": defaults, "overrides": list(overrides)},
    }


def lines(points: str = "auto") -> Json:
    custom = {"drawStyle": "line", "lineWidth": 1, "showPoints": points, "spanNulls": False}
    return {"color": {"mode": "palette-classic"}, "custom": custom}


def against_time(title: str, sql: str, about: str, *overrides: Json, **defaults: Any) -> Json:
    """For the columns time, series and value."""
    options = {"legend": LEGEND, "tooltip": TOOLTIP}
    named = {**lines(), "displayName": "${__field.labels.series}", **defaults}
    return {
        **panel("timeseries", title, sql, about, options, named, *overrides),
        "transformations": [BY_SERIES],
    }


def trend(title: str, sql: str, about: str, x: str, defaults: Json, *overrides: Json) -> Json:
    """For an ascending column `x`, and one column for each line."""
    options = {"xField": x, "legend": LEGEND, "tooltip": TOOLTIP}
    return panel("trend", title, sql, about, options, defaults, *overrides)


def against_number(title: str, sql: str, about: str, x: str, unit: str) -> Json:
    """For the columns `x`, series and value. A trend takes one frame, so the series are joined again."""
    named = {**lines(), "displayName": "${__field.labels.series}"}
    join = {"id": "joinByField", "options": {"byField": x, "mode": "outer"}}
    axis = override(x, {"displayName": x, "unit": unit})
    return {**trend(title, sql, about, x, named, axis), "transformations": [BY_SERIES, join]}


def for_each_metric(plot: Json) -> Json:
    return {**plot, "repeat": "metric", "repeatDirection": "h", "maxPerRow": 3}


def bars(title: str, sql: str, about: str, x: str, unit: str, stacked: bool = False) -> Json:
    options = {
        "xField": x,
        "orientation": "horizontal",
        "stacking": "normal" if stacked else "none",
        "showValue": "auto",
        "barWidth": 0.8,
        "groupWidth": 0.7,
        "fullHighlight": False,
        "xTickLabelRotation": 0,
        "xTickLabelMaxLength": 0,
        "legend": {**LEGEND, "showLegend": stacked},
        "tooltip": TOOLTIP,
    }
    defaults = {"unit": unit, "min": 0, "color": {"mode": "palette-classic"}, "custom": {"fillOpacity": 80}}
    return panel("barchart", title, sql, about, options, defaults)


def totals(title: str, sql: str, about: str) -> Json:
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "values": False},
        "orientation": "vertical",
        "textMode": "value_and_name",
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "center",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    colors = [override(phase, colored(PHASE_COLORS[phase])) for phase in ("Running", "Succeeded", "Failed")]
    return panel("stat", title, sql, about, options, {"unit": "short", **colored("text")}, *colors)


def table(title: str, sql: str, about: str, *overrides: Json) -> Json:
    options = {"showHeader": True, "frameIndex": 0, "cellHeight": "sm"}
    custom = {"align": "auto", "cellOptions": {"type": "auto"}, "inspect": True, "minWidth": 90}
    return panel("table", title, sql, about, options, {"custom": custom}, *overrides)


def matrix(title: str, sql: str, about: str, row: str, column: str, value: str) -> Json:
    options = {"rowField": row, "columnField": column, "valueField": value}
    return {**table(title, sql, about), "transformations": [{"id": "groupingToMatrix", "options": options}]}


def table_of_runs(title: str, sql: str, about: str, *overrides: Json) -> Json:
    """For the column Run, and those of the parts `outcome` and `link`."""
    url = (
        "/d/lockstep-run?${datasource:queryparam}&var-run=${__data.fields.uid}"
        "&from=${__data.fields.from}&to=${__data.fields.to}"
    )
    phases = {phase: {"color": color} for phase, color in PHASE_COLORS.items()}
    phase = {
        **colored("text"),
        "custom.cellOptions": {"type": "color-text"},
        "mappings": [{"type": "value", "options": phases}],
    }
    hidden = {"custom.hideFrom.viz": True}
    columns = [
        override("Run", {"links": [{"title": "Show all of this run", "url": url}], "custom.minWidth": 260}),
        override("Phase", phase),
        override("Reason", {"custom.minWidth": 140}),
        override("Goal", {"custom.minWidth": 170}),
        override("Time to goal", {"unit": "s"}),
        override("Duration", {"unit": "s"}),
        override("CPU-seconds", {"decimals": 1}),
        override("Peak memory", {"unit": "bytes"}),
        *(override(name, hidden) for name in ("uid", "from", "to")),
    ]
    return table(title, sql, about, *columns, *overrides)
