"""Writes the dashboards into the chart. Run scripts/render-manifests, which calls this."""

import argparse
import json
import sys
from pathlib import Path

from dashboards import all_runs, comparison, one_run

FOLDER = Path(__file__).resolve().parents[2] / "helm/lockstep/files/dashboards"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if any is out of date")
    check = parser.parse_args().check
    for dashboard in all_runs(), one_run(), comparison():
        path = FOLDER / f"{dashboard['uid']}.json"
        content = (json.dumps(dashboard, indent=2, ensure_ascii=False) + "\n").encode()
        if not check:
            path.write_bytes(content)
        elif not path.exists() or path.read_bytes() != content:
            sys.exit(f"{path} is out of date; run scripts/render-manifests")


if __name__ == "__main__":
    main()
