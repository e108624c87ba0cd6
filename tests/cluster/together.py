"""Tests that leave the operator, Postgres and the nodes alone run side by side: they mostly wait for pods."""

import inspect
import tempfile
from pathlib import Path

import pytest

AT_ONCE = 6


def together(body):
    """For a test that takes `cluster`, and perhaps `tmp_path` and parameters.
    All that are selected start with the first."""
    names = list(inspect.signature(body).parameters)
    parameters = [name for name in names if name not in ("cluster", "tmp_path")]

    def run(cluster, item):
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"cluster": cluster, "tmp_path": Path(folder)}
            arguments |= {name: item.callspec.params[name] for name in parameters}
            body(**{name: arguments[name] for name in names})

    @pytest.mark.timeout(720)
    def test(side_by_side, request, **_):
        side_by_side[request.node].result()

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    fixtures = [inspect.Parameter(name, kind) for name in ["side_by_side", "request", *parameters]]
    test.__signature__ = inspect.Signature(fixtures)
    test.__name__, test.__doc__, test.run = body.__name__, body.__doc__, run
    return test


def is_together(item):
    return "side_by_side" in item.fixturenames
