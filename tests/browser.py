"""The Chromium on PATH, driven by the Playwright that scripts/setup installs."""

import importlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PLAYWRIGHT = (
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    / "lockstep/playwright/lib/python3.11/site-packages"
)
# Without these, Chromium calls its maker's servers.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# True once every chart on the screen has been drawn, and there is at least one.
CHARTS_DRAWN = """() => {
    const seen = [...document.querySelectorAll('.plot')].filter((plot) => {
        const { top, bottom } = plot.getBoundingClientRect();
        return top < innerHeight && bottom > 0;
    });
    return seen.length > 0 && seen.every((plot) => plot.querySelector('canvas'));
}"""


def playwright() -> Any:
    if str(PLAYWRIGHT) not in sys.path:
        sys.path.append(str(PLAYWRIGHT))
    return importlib.import_module("playwright.sync_api")


def lack() -> str | None:
    """Why there can be no browser here, if so."""
    try:
        playwright()
    except ImportError:
        return "needs Playwright, from `scripts/setup browser`"
    return None if shutil.which("chromium") else "needs chromium, from `scripts/setup browser`"


@contextmanager
def chromium() -> Iterator[Any]:
    with playwright().sync_playwright() as driver:
        with driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS) as browser:
            yield browser


def await_truth(page: Any, function: str, seconds: float = 30) -> float:
    """Returns the milliseconds from the start of the visit to the frame after `function` held. Playwright's
    wait_for_function uses eval, which the page's content security policy forbids."""
    waiting = f"""async () => {{
        const deadline = performance.now() + {seconds * 1000};
        while (!({function})()) {{
            if (performance.now() > deadline) throw new Error('gave up waiting for the page');
            await new Promise(requestAnimationFrame);
        }}
        await new Promise(requestAnimationFrame);
        return performance.now();
    }}"""
    return float(page.evaluate(waiting))
