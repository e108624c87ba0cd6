"""The live page in Chromium: from the start of a visit with an empty cache until the view is drawn."""

import functools
from statistics import median
from typing import Any

import browser
from bench.filling import LONG_NAME, LONG_POINTS, LONG_RUN, RUNS, filled
from bench.harness import Bench, Failed, Unavailable
from bench.results import Result, Row
from integration.servers import Server
from support import Lockstep

MOST_MS = 1000
LIST_DRAWN = "() => document.querySelector('tbody .name') && document.querySelector('[aria-label=Sweep]')"


def compared(uids: list[str]) -> str:
    return "/compare?" + "&".join(f"run={uid}" for uid in uids)


LISTS = {f"the list of {RUNS:,} runs": "/", "the list, sorted by a metric": "/?sort=-metric:test/accuracy"}
CHARTS = {
    "a run with eight scalars": "/runs/run-4",
    f"a run of {LONG_POINTS:,} points": f"/runs/{LONG_RUN}",
    "that run, zoomed and smoothed": f"/runs/{LONG_RUN}?from=900&to=24000&smoothing=50&wide={LONG_NAME}",
    "that run's ranks": f"/runs/{LONG_RUN}?tab=ranks",
    "that run and three others, compared": compared([LONG_RUN, "run-1", "run-2", "run-3"]),
    "a sweep of 20 runs, compared": compared([f"run-{number}" for number in range(20, 40)]),
}


def visit_ms(chromium: Any, url: str, drawn: str) -> float:
    with chromium.new_context(viewport={"width": 1920, "height": 1080}) as context:
        page, errors = context.new_page(), []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        try:
            page.goto(url, wait_until="commit")
            milliseconds = browser.await_truth(page, drawn)
        except browser.playwright().Error as error:
            raise Failed(f"{url}: {error}") from None
    if errors:
        raise Failed(f"{url}: {errors[0]}")
    return milliseconds


def drawing(bench: Bench) -> Result:
    if lack := browser.lack():
        raise Unavailable(lack)
    views = {what: (path, LIST_DRAWN) for what, path in LISTS.items()}
    views |= {what: (path, browser.CHARTS_DRAWN) for what, path in CHARTS.items()}
    with (
        filled() as team,
        Server(Lockstep(bench.home, LOCKSTEP_DATABASE_URL=team.reader_url)) as server,
        browser.chromium() as chromium,
    ):
        visits = {
            what: functools.partial(visit_ms, chromium, server.url + path, drawn)
            for what, (path, drawn) in views.items()
        }
        times = bench.in_turn(visits)
    return Result([Row(what, "ms", ms, value=median(ms), at_most=MOST_MS) for what, ms in times.items()])
