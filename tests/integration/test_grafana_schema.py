"""The dashboards against the types that Grafana publishes."""

import json
import subprocess

from integration.grafana import FOLDER
from support import ROOT, unavailable

# The dashboard, what it has, and a mistake in its place.
MISTAKES = {
    "dashboard-field": ("run", '"graphTooltip"', '"graphTooltips"'),
    "variable-field": ("run", '"includeAll"', '"includesAll"'),
    "variable-enum": ("run", '"refresh": 1,', '"refresh": 7,'),
    "annotation-field": ("run", '"iconColor"', '"color"'),
    "panel-type": ("run", '"type": "trend"', '"type": "trends"'),
    "panel-field": ("run", '"maxPerRow"', '"maxInRow"'),
    "panel-option": ("compare", '"xField"', '"xColumn"'),
    "option-of-another-panel": ("runs", '"cellHeight": "sm"', '"barWidth": 1'),
    "option-enum": ("run", '"placement": "bottom"', '"placement": "under"'),
    "field-config": ("run", '"spanNulls"', '"spanNull"'),
    "override-name": ("run", '"custom.lineStyle"', '"custom.lineStyles"'),
    "override-value": ("run", '"fill": "dash"', '"fill": "dashes"'),
    "query-field": ("runs", '"rawSql"', '"rawSQL"'),
}


def check(*paths):
    command = [ROOT / "dashboard/grafana/check-schema", *paths]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if "Usage" in result.stderr:
        unavailable("needs scripts/setup grafana")
    return result


def test_dashboards_fit_the_schema():
    result = check(*FOLDER.glob("*.json"))
    assert result.returncode == 0, result.stdout


def test_each_mistake_is_rejected(tmp_path):
    for name, (dashboard, right, wrong) in MISTAKES.items():
        text = (FOLDER / f"lockstep-{dashboard}.json").read_text().replace(right, wrong, 1)
        assert wrong in text and json.loads(text)
        (tmp_path / name).write_text(text)
    result = check(*tmp_path.iterdir())
    rejected = {line.split(".ts(")[0] for line in result.stdout.splitlines() if ": error TS" in line}
    assert result.returncode != 0 and rejected == set(MISTAKES)
