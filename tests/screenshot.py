"""Trains a sweep, and photographs its comparison for the README."""

import json
import sys
import tempfile
from pathlib import Path

import browser
from bench.harness import ROOT, Bench, output, started

PICTURE = ROOT / "docs/dashboard.png"
SWEEP = ["--vary", "spec.optimizer.learningRate=0.0003,0.001,0.003"]


def photograph(url: str) -> None:
    with browser.chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1360, "height": 730})
        page.goto(url)
        browser.await_truth(page, browser.CHARTS_DRAWN)
        page.locator(".plot").nth(1).hover(position={"x": 180, "y": 150})
        page.screenshot(path=PICTURE)


def main() -> None:
    if lack := browser.lack():
        sys.exit(f"screenshot: {lack}")
    with tempfile.TemporaryDirectory(prefix="lockstep-screenshot-") as scratch:
        Path(scratch).chmod(0o711)  # Under root, the database runs as another user.
        bench = Bench(Path(scratch), 1)
        with started(bench.lockstep("serve", "--listen", "127.0.0.1:0")) as server:
            assert server.stdout
            url = server.stdout.readline().strip().rstrip("/")
            output(bench.lockstep("sweep", ROOT / "manifests/examples/fashion-mlp.yaml", *SWEEP))
            runs = json.loads(output(bench.lockstep("runs", "--json")))
            chosen = "&".join(f"run={run['uid']}" for run in reversed(runs))
            photograph(f"{url}/compare?{chosen}&smoothing=40&scale=log")
        bench.await_database_stop()
    print(f"{PICTURE.relative_to(ROOT)}: {PICTURE.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
