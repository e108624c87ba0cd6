"""The live page, in a real browser. Every test fails on a console error or a request to another site."""

import csv
import json
import re

import pytest

import browser
from integration.agents import Agent, point
from integration.local_runs import started
from integration.postgres import psql, record, send
from integration.servers import Server
from support import ROOT, unavailable, wait_for

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'"
START = "2026-01-01T00:00:00Z"
START_MICROSECONDS = 1767225600 * 10**6
TOKEN = "a-token-for-the-page-tests"
GOAL = {"metric": "accuracy", "atLeast": 0.9}

# The widths of the stretches of a canvas, between its first and last blue pixel, that have none.
BLANK_STRETCHES = """(canvas) => {
    const { data, width } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    const columns = Array(width).fill(' ');
    for (let at = 0; at < data.length; at += 4)
        if (data[at + 3] > 60 && data[at + 2] > data[at] + 100) columns[(at / 4) % width] = '#';
    return (columns.join('').trim().match(/ +/g) ?? []).map((blank) => blank.length);
}"""


def expect(what):
    return browser.playwright().expect(what)


@pytest.fixture(scope="module")
def chromium():
    if lack := browser.lack():
        unavailable(lack)
    browser.playwright().expect.set_options(timeout=20000)
    with browser.chromium() as instance:
        yield instance


@pytest.fixture
def server(team):
    with Server(team) as instance:
        yield instance


@pytest.fixture
def problems():
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(chromium, server, problems):
    def check_site(request):
        if not re.match(rf"(http|ws)://127\.0\.0\.1:{server.port}/", request.url):
            problems.append(f"asked for {request.url}")

    with chromium.new_context(base_url=server.url, viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: (problems.append("opened a dialog"), dialog.dismiss()))
        page.on("request", check_site)
        page.on("websocket", check_site)
        yield page


def put(database, name, *entries, status={}, **fields):
    """A run that has ended, with these points and records from rank 0."""
    status = {"phase": "Succeeded", "startedAt": START, "finishedAt": "2026-01-01T00:02:00Z", **status}
    uid = database.put_run(name, status=status, **fields)
    if entries:
        send(database.grant(uid), entries)
    return uid


def curve(name, values, first=0):
    return [
        (step, START_MICROSECONDS + step * 10**6, value, name) for step, value in enumerate(values, first)
    ]


def chart(page, name):
    return page.locator(".card", has=page.get_by_role("heading", name=name, exact=True)).locator(".plot")


def expect_chart(page, name, description):
    expect(chart(page, name)).to_have_attribute("aria-label", re.compile(description))


def last_step(page, name):
    expect_chart(page, name, "up to step")
    return re.search(r"up to step ([\d,]*\d)", chart(page, name).get_attribute("aria-label"))[1]


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def expect_names(page, names):
    expect(page.locator("table .name")).to_have_text(names)


def test_a_real_run_appears_and_its_curve_grows(page, team, tmp_path):
    page.goto("/")
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    document = json.loads(team("validate", ROOT / "manifests/examples/fashion-mlp.yaml", "--json").stdout)
    document["spec"].update(
        workers=1, training={"epochs": 200}, goal={**document["spec"]["goal"], "atLeast": 1}
    )
    with started(team, tmp_path, document):
        page.get_by_role("link", name="fashion-mlp").click()
        expect(page.locator(".heading .phase")).to_have_text("Running")
        steps = []
        for _ in range(3):
            steps.append(last_step(page, "train/loss"))
            expect_chart(page, "train/loss", rf"up to step (?!{steps[-1]}$)")
        numbers = [int(step.replace(",", "")) for step in steps]
        assert numbers == sorted(set(numbers))
        expect(page.locator(".tile.goal")).to_contain_text(re.compile(r"test/accuracy0\.\d{4}goal ≥ 1"))
        page.get_by_role("link", name="Ranks").click()
        expect_chart(page, "Memory", "1 line")
        expect(page.get_by_role("table", name="Ranks")).to_contain_text("MiB")


def test_the_page_outlasts_the_database_and_misses_no_point(page, database, postgres):
    uid = database.put_run(status={"phase": "Running"})
    with Agent(database.grant(uid), uid) as agent:
        agent.post([point(step) for step in range(10)])
        wait_for("the points", lambda: database.rows("SELECT points FROM series") == [("10",)])
        page.goto(f"/runs/{uid}")
        expect_chart(page, "loss", "10 points up to step 9$")
        with postgres.stopped():
            expect(page.get_by_role("alert")).to_contain_text("The database is away")
            page.get_by_role("button", name="Time").click()
            page.get_by_role("button", name="Step").click()
            agent.post([point(step) for step in range(10, 25)])
            expect_chart(page, "loss", "10 points up to step 9$")
        expect_chart(page, "loss", "25 points up to step 24$")
        expect(page.get_by_role("alert")).to_be_hidden()
        agent.post(point(25))
        expect_chart(page, "loss", "26 points up to step 25$")


def test_the_page_outlasts_the_server(page, database, server, team, problems):
    put(database, "before")
    page.goto("/")
    expect_names(page, ["before"])
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    expect_names(page, ["before"])
    put(database, "after")
    with Server(team, listen=f"127.0.0.1:{server.port}"):
        expect_names(page, ["after", "before"])
        expect(page.locator(".indicator")).to_have_text("Live")
        page.close()
    # The browser itself reports these, and no page can stop it.
    problems[:] = [text for text in problems if "net::ERR_" not in text]


def test_without_a_socket_the_page_polls(page, database):
    page.add_init_script("WebSocket = class { constructor() { setTimeout(() => this.onclose?.()); } }")
    put(database, "before")
    page.goto("/")
    expect_names(page, ["before"])
    expect(page.locator(".indicator")).to_have_text("Polling")
    put(database, "after")
    expect_names(page, ["after", "before"])


def test_runs_are_sorted_filtered_and_compared_with_the_keyboard(page, database):
    def trial(name, rate, seconds, cpu_seconds, phase="Succeeded", **fields):
        entries = [*curve("accuracy", [0.5, 0.7, 0.9]), record("sample", cpu_seconds=cpu_seconds)]
        spec = {"goal": GOAL, "seed": 1, "optimizer": {"learningRate": rate}}
        put(database, name, *entries, spec=spec, status={"secondsToGoal": seconds, "phase": phase}, **fields)

    trial("trial-slow", 0.01, 50, 30, labels={"lockstep.dev/sweep": "rates"})
    trial("trial-fast", 0.1, 20, 40, labels={"lockstep.dev/sweep": "rates"})
    trial("trial-broken", 9, None, 1, phase="Failed")
    put(database, "other")
    page.goto("/")
    expect_names(page, ["other", "trial-broken", "trial-fast", "trial-slow"])
    page.get_by_role("button", name="Failed 1").press("Enter")
    expect_names(page, ["trial-broken"])
    page.go_back()
    page.keyboard.press("/")
    page.keyboard.type("trial")
    expect_names(page, ["trial-broken", "trial-fast", "trial-slow"])
    page.get_by_role("button", name="Time to goal").press("Enter")
    expect_names(page, ["trial-fast", "trial-slow", "trial-broken"])
    expect(page.get_by_role("button", name="Time to goal")).to_be_focused()
    page.get_by_label("Sweep", exact=True).select_option("rates")
    expect_names(page, ["trial-fast", "trial-slow"])
    assert [row["name"] for row in downloaded(page)] == ["trial-fast", "trial-slow"]
    page.go_back()
    expect_names(page, ["trial-fast", "trial-slow", "trial-broken"])
    page.get_by_label("Select all on this page").press("Space")
    page.get_by_role("button", name="Compare 3").press("Enter")

    expect_chart(page, "accuracy", "3 lines, 9 points")
    outcomes = page.get_by_role("table", name="Outcomes").locator("tbody tr")
    for row, best in enumerate([["20 s"], ["30"], []]):
        expect(outcomes.nth(row).locator("mark")).to_have_text(best)
    differences = page.get_by_role("table", name="Differences").locator("td")
    expect(differences).to_have_text(["spec.optimizer.learningRate", "0.1", "0.01", "9"])
    page.get_by_role("link", name="Remove trial-broken").press("Enter")
    expect_chart(page, "accuracy", "2 lines, 6 points")
    chart(page, "accuracy").press("ArrowLeft")
    expect(page.locator(".tooltip")).to_have_text("step 1trial-fast0.7000trial-slow0.7000")


def test_a_zoom_fetches_finer_points_and_a_reload_keeps_the_view(page, database):
    uid = put(database, "long", *curve("loss", [1 + step % 7 for step in range(20000)]))
    page.goto(f"/runs/{uid}")
    expect_chart(page, "loss", r" \d{3} points up to step 19,999")
    assert len(downloaded(page)) == 20000
    box = chart(page, "loss").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 207, box["y"] + 100)
    page.mouse.up()
    page.get_by_role("button", name="Log scale").click()
    page.get_by_label("Smoothing").press("ArrowRight")
    page.get_by_role("button", name="Switch to the dark theme").click()
    first = int(re.search(r"from=(\d+)&to=\d+&scale=log&smoothing=5$", page.url)[1])

    page.reload()
    expect_chart(page, "loss", "points")
    expect(page.get_by_role("button", name="Log scale")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    chart(page, "loss").press("Home")
    for step in range(first + 1, first + 4):
        page.keyboard.press("ArrowRight")
        expect(page.locator(".tooltip")).to_contain_text(f"step {step:,}rank 0raw {1 + step % 7}")
    page.go_back()
    page.go_back()
    expect(page.get_by_role("button", name="Reset zoom")).to_be_hidden()

    page.goto("/runs/unknown")
    expect(page.get_by_role("heading", name="No such run")).to_be_visible()


def test_names_stay_text_and_nan_is_a_gap(page, database):
    name = MARKUP.replace(" ", "/")  # The tool that stores points splits at spaces.
    entries = [
        *curve("whole", [1] * 100),
        *curve(name, [1] * 40 + ["nan"] * 19 + ["inf"] + [1] * 40),
        *[record(kind, name=MARKUP, value=MARKUP) for kind in ("param", "tag", "provenance")],
        record("event", reason=MARKUP, message=MARKUP, warning=True),
        record("artifact", name=MARKUP, path="/" + MARKUP),
    ]
    uid = put(
        database, MARKUP, *entries, labels={MARKUP: MARKUP}, status={"message": MARKUP, "phase": "Failed"}
    )
    database.tool("log", uid, "0", "0", MARKUP)
    other = put(database, "constructor", *curve("__proto__", [1, 2]))
    page.goto("/")
    expect_names(page, ["constructor", MARKUP])
    page.get_by_role("link", name=MARKUP, exact=True).click()
    expect_chart(page, name, "100 points up to step 99, 20 not finite")
    expect_chart(page, "whole", "100 points up to step 99$")
    assert chart(page, "whole").locator("canvas").evaluate(BLANK_STRETCHES) == []
    [gap] = chart(page, name).locator("canvas").evaluate(BLANK_STRETCHES)
    assert 0.15 < gap / chart(page, name).bounding_box()["width"] < 0.22
    for tab, times in {"Events": 2, "Logs": 1, "Settings": 6, "Files": 2}.items():
        page.get_by_role("link", name=tab).click()
        expect(page.locator("main :is(td, pre)", has_text=MARKUP)).to_have_count(times)

    page.goto(f"/compare?run={uid}&run={other}")
    expect_chart(page, "__proto__", "2 points")
    expect_chart(page, "whole", "100 points")
    chart(page, "whole").hover()
    expect(page.locator(".tooltip .label")).to_have_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_a_line_break_in_a_name_stays_out_of_urls(page, database):
    uid = put(database, "broken", *curve("renamed", [1, 2, 3]), *curve("other", [1, 2]))
    psql(database.url, r"UPDATE lockstep_private.series SET name = E'a\r\nb' WHERE name = 'renamed'")
    page.goto("/")
    expect(page.get_by_role("columnheader", name="other")).to_be_visible()
    assert page.get_by_text("a b").count() == 0
    page.goto(f"/runs/{uid}")
    page.get_by_role("button", name="Enlarge a b").click()
    page.reload()
    expect_chart(page, "a b", "1 line, 3 points")
    expect(page.locator(".card.wide")).to_have_count(1)


def test_the_slow_rank_limits_and_restarts_are_shown(page, database):
    uid = put(database, "uneven", *curve("loss", [1] * 30), workers=3)
    url = database.grant(uid)
    for rank, compute in enumerate([0.1, 0.1, 0.3]):
        parts = {"data": 0.01, "compute": compute, "sync": 0.3 - compute}
        points = [row for part, seconds in parts.items() for row in curve(f"time/{part}", [seconds] * 20, 20)]
        sample = record(
            "sample", cpu_cores=1.5, cpu_limit_cores=2, memory_bytes=2**30, memory_limit_bytes=2**31
        )
        send(url, [*points, *curve("loss", [2] * 20, 20), sample], attempt=1, rank=rank)
    page.goto(f"/runs/{uid}?tab=ranks")
    expect(page.get_by_text("Rank 2 is slow")).to_contain_text("2.8×")
    cells = page.get_by_role("table", name="Ranks").locator("tbody tr").last.locator("td")
    expect(cells).to_have_text(["2slow", "", "10 ms", "300 ms", "0", "1.50 of 2", "1 GiB of 2 GiB"])
    page.get_by_role("link", name="Curves").click()
    page.get_by_label("Rank", exact=True).select_option("all")
    expect_chart(page, "loss", "3 lines, 80 points up to step 39, attempt 1 began")


def test_only_the_charts_in_sight_are_drawn(page, database):
    uid = put(database, "wide", *[row for layer in range(250) for row in curve(f"norm/{layer}", [1, 2])])
    page.goto(f"/runs/{uid}")
    expect_chart(page, "norm/0", "2 points")
    chart(page, "norm/249").scroll_into_view_if_needed()
    expect_chart(page, "norm/249", "2 points")
    assert page.locator("canvas").count() <= 18
    page.get_by_label("Filter scalars").fill("/24")
    expect(page.locator(".card")).to_have_count(11)


@pytest.fixture
def with_token(team):
    team.environment["LOCKSTEP_SERVE_TOKEN"] = TOKEN


def test_the_token_comes_from_the_form_or_a_link(with_token, page, database):
    uid = put(database, "private", *curve("loss", [1, 2]))
    page.goto(f"/runs/{uid}")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.locator(".problem")).to_have_text("That is not this server's token.")
    page.keyboard.type(TOKEN + "\n")
    expect_chart(page, "loss", "2 points")

    page.context.clear_cookies()
    page.goto(f"/?phase=Succeeded#token={TOKEN}")
    expect_names(page, ["private"])
    assert page.url.endswith("/?phase=Succeeded")
