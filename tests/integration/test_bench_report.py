"""What scripts/bench makes of its samples. Nothing here is timed."""

import re
import sys

import pytest

from bench import cost_model, memory
from bench.harness import Bench, Failed, output
from bench.publish import rewrite, speedups
from bench.results import SPEED, Result, Row
from support import ROOT

PAGE = "".join(f"text\n<!-- {name} -->\n<!-- /{name} -->\n" for name in ["a", "b"])


def speedup(what, value):
    return Result([Row(what, "s", [1], "peer", [value], value, SPEED, at_least=2)])


def test_a_row_shows_median_spread_and_verdict():
    row = Row("x", "µs", [900, 1000, 1300], "peer", [0.012344], 1.999, SPEED, at_least=2)
    assert row.cells() == ["x", "1,000 µs ±20%", "peer", "0.0123 µs", "2.00× the speed", "≥ 2: missed"]
    assert [Row("x", value=value, at_most=1).verdict() for value in (1, 1.1)] == ["≤ 1: met", "≤ 1: missed"]


def test_publishing_keeps_the_sections_that_were_not_run():
    page = rewrite(PAGE, "here", {"a": speedup("A", 3), "b": speedup("B", 4)})
    page = rewrite(page, "there", {"b": speedup("B", 5)})
    assert speedups(page) == [("A", "peer", 3), ("B", "peer", 5)]
    assert page.count("text\n") == 2
    assert re.findall(r"\n(\w+)\n\n<!-- /(\w)", page) == [("here", "a"), ("there", "b")]


def test_the_page_has_a_place_for_every_section():
    from bench.__main__ import SECTIONS

    page = (ROOT / "docs/performance.md").read_text()
    assert sorted(re.findall(r"<!-- (\w+) -->", page)) == sorted(SECTIONS)


def test_subjects_take_turns_in_both_orders(tmp_path):
    clock = iter(range(6)).__next__
    assert Bench(tmp_path, 3).in_turn({"a": clock, "b": clock}) == {"a": [0, 3, 4], "b": [1, 2, 5]}


def test_a_failed_program_gives_no_figure():
    with pytest.raises(Failed, match="status 3:\nthe cause"):
        output(["sh", "-c", "echo the cause >&2; exit 3"])


def test_memory_counts_children_and_shared_pages_once():
    program = """
import os, time
shared = b"x" * (100 << 20)
child = os.fork()
own = b"y" * (50 << 20)
time.sleep(2)
if child:
    os.wait()
"""
    assert 200 <= memory.peak([sys.executable, "-c", program]).programs_mib < 250


def test_the_fit_recovers_a_known_medium():
    works = [cost_model.work("tcp", size, 2) for size in (4000, 10**6, 10**8)]
    fitted = cost_model.fit([(work, 2 * 1e-5 + work.bytes / 1e9) for work in works])
    assert (fitted.latency, fitted.bandwidth) == pytest.approx((1e-5, 1e9))
