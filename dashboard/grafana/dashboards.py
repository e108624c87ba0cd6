"""The three dashboards: what each shows, and where."""

from typing import Any

import panels
from panels import POSTGRES, SOURCE, Json
from queries import query

PHASES = ["Pending", "Running", "Restarting", "Suspended", "Succeeded", "Failed"]
GRID_WIDTH = 24
ALL: Json = {"multi": True, "includeAll": True, "current": {"text": "All", "value": "$__all"}}
# Grafana inserts this as it is, in place of a list of every option.
ALL_AS_STAR = {**ALL, "allValue": "'*'"}
# Asked again at each refresh, since a live run reports new metrics.
ALL_SO_FAR = {**ALL, "refresh": 2}


def choice(name: str, label: str, sql: str, **more: Any) -> Json:
    fixed = {"type": "query", "datasource": SOURCE, "refresh": 1, "sort": 0, "allowCustomValue": False}
    return {"name": name, "label": label, **fixed, "query": query(f"variables/{sql}"), **more}


def filters() -> list[Json]:
    source = {"type": "datasource", "query": POSTGRES, "current": {"text": "lockstep", "value": "lockstep"}}
    return [
        {"name": "datasource", "label": "Data source", **source},
        choice("namespace", "Namespace", "namespace", **ALL_AS_STAR),
        {"name": "phase", "label": "Phase", "type": "custom", "query": ",".join(PHASES), **ALL_AS_STAR},
        choice("sweep", "Sweep", "sweep", **ALL_AS_STAR),
    ]


def link(title: str, uid: str, more: str = "") -> Json:
    """It keeps the filters. Links to one run are in tables, where they can carry its time range."""
    kept = "&".join(f"${{{name}:queryparam}}" for name in ("datasource", "namespace", "phase", "sweep"))
    flags = {"asDropdown": False, "includeVars": False, "keepTime": False, "targetBlank": False}
    url = f"/d/{uid}?{kept}{more}"
    return {
        "title": title,
        "type": "link",
        "url": url,
        "icon": "dashboard",
        "tooltip": "",
        "tags": [],
        **flags,
    }


def annotation(name: str, sql: str, color: str) -> Json:
    return {
        "name": name,
        "datasource": SOURCE,
        "enable": True,
        "iconColor": color,
        "target": panels.target(sql),
    }


def heading(title: str) -> tuple[int, list[Json]]:
    return 1, [{"type": "row", "title": title, "collapsed": False, "panels": []}]


def lay_out(*rows: tuple[int, list[Json]]) -> list[Json]:
    """Each row has a height, and panels that share its width."""
    placed: list[Json] = []
    top = 0
    for height, row in rows:
        width = GRID_WIDTH // len(row)
        for place, panel in enumerate(row):
            position = {"x": place * width, "y": top, "w": width, "h": height}
            placed.append({"id": len(placed) + 1, "gridPos": position, **panel})
        top += height
    return placed


def dashboard(uid: str, title: str, variables: list[Json], **more: Any) -> Json:
    return {
        "uid": uid,
        "title": f"Lockstep: {title}",
        "description": "Made by dashboard/grafana/generate.py in Lockstep. Save a copy to keep your changes.",
        "tags": ["lockstep"],
        "schemaVersion": 42,
        "editable": True,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [*filters(), *variables]},
        **more,
    }


def all_runs() -> Json:
    newest = "The newest 1,000 that match, of any age. Narrow the filters to reach older ones."
    best = "The best ten that match. Choose a sweep, so that they share a goal."
    layout = lay_out(
        (4, [panels.totals("Totals", "runs/totals", "Of all runs that match the filters.")]),
        (
            15,
            [
                panels.table_of_runs(
                    "Runs", "runs/list", newest, panels.override("Created", {"custom.minWidth": 170})
                )
            ],
        ),
        (
            10,
            [
                panels.bars("Soonest to the goal", "runs/soonest", best, "Run", "s"),
                panels.bars("Fewest CPU-seconds to the goal", "runs/cheapest", best, "Run", "short"),
            ],
        ),
    )
    search = {"name": "search", "label": "Name contains", "type": "textbox", "query": ""}
    links = [link("Compare these runs", "lockstep-compare")]
    return dashboard("lockstep-runs", "all runs", [search], links=links, panels=layout)


def resources_of_run() -> list[Json]:
    limit = panels.dashed("limit", "red")
    split = "The mean of each rank's last 500 reports. The slowest rank waits least in sync."
    return [
        panels.against_time("CPU", "run/cpu", "Cores in use, and the limit.", limit, min=0),
        panels.against_time("Memory", "run/memory", "In use, and the limit.", limit, min=0, unit="bytes"),
        panels.bars("Time in a step", "run/split", split, "Rank", "s", stacked=True),
    ]


def one_run() -> Json:
    fit = "Click the name to fit the time range to this run."
    whole = "The whole run, whatever the time range, without the steps that a restart did again."
    ranged = "Within the time range. If it is empty, click the run's name at the top."
    layout = lay_out(
        (
            4,
            [
                panels.table_of_runs(
                    "Run", "run/summary", fit, panels.override("Message", {"custom.minWidth": 400})
                )
            ],
        ),
        heading("By step"),
        (
            8,
            [
                panels.for_each_metric(
                    panels.against_number("${metric:text} by step", "run/by_step", whole, "step", "short")
                )
            ],
        ),
        heading("Ranks"),
        (9, resources_of_run()),
        heading("By time"),
        (8, [panels.for_each_metric(panels.against_time("${metric:text} by time", "run/by_time", ranged))]),
        heading("Record"),
        (
            12,
            [
                panels.table(
                    "Events",
                    "run/events",
                    "The newest 1,000.",
                    panels.override("Message", {"custom.minWidth": 400}),
                ),
                panels.table("Settings", "run/settings", "The spec, and the params that the run reported."),
            ],
        ),
    )
    variables = [choice("run", "Run", "run"), choice("metric", "Metric", "run_metric", **ALL_SO_FAR)]
    marks = [
        annotation("Restarts and failures", "run/restarts", "red"),
        annotation("Checkpoints", "run/checkpoints", "blue"),
    ]
    links = [link("All runs", "lockstep-runs"), link("Compare", "lockstep-compare", "&var-runs=${run}")]
    return dashboard(
        "lockstep-run", "one run", variables, links=links, annotations={"list": marks}, panels=layout
    )


def speedup() -> Json:
    about = (
        "Against the fewest workers, among succeeded runs whose specs differ only in workers and seed. "
        "The median over seeds, and then over specs."
    )
    defaults = {**panels.lines(points="always"), "min": 0}
    ideal = panels.dashed("ideal", "text")
    return panels.trend("Speed-up against workers", "compare/speedup", about, "workers", defaults, ideal)


def comparison() -> Json:
    differ = "Fields of the spec, and params. An empty cell means that the run lacks it."
    lowest = "Of each run's lowest rank."
    by_step = panels.against_number("${metric:text} by step", "compare/by_step", lowest, "step", "short")
    by_time = panels.against_number("${metric:text} by time", "compare/by_time", lowest, "seconds", "s")
    layout = lay_out(
        (9, [panels.table_of_runs("Runs", "compare/list", "The newest 50 of those chosen.")]),
        (
            9,
            [
                panels.matrix("What differs", "compare/differences", differ, "Run", "Setting", "Value"),
                speedup(),
            ],
        ),
        heading("By step"),
        (10, [panels.for_each_metric(by_step)]),
        heading("By time since the start"),
        (10, [panels.for_each_metric(by_time)]),
    )
    variables = [
        choice("runs", "Runs", "run", **ALL_AS_STAR),
        choice("metric", "Metric", "compared_metric", **ALL_SO_FAR),
    ]
    links = [link("All runs", "lockstep-runs")]
    return dashboard(
        "lockstep-compare",
        "comparison",
        variables,
        links=links,
        refresh="1m",
        panels=layout,
    )
