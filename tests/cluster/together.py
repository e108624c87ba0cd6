"""Tests that leave the operator, Postgres and the nodes alone run side by side: they mostly wait for pods."""

import inspect
import tempfile
from pathlib import Path

import pytest

AT_ONCE = 6


def together(body):
    """For a test that takes `cluster`, and perhaps `tmp_path`. All that are selected start with the first."""

    def run(cluster):
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"cluster": cluster, "tmp_path": Path(folder)}
            body(**{name: arguments[name] for name in inspect.signature(body).parameters})

    @pytest.mark.timeout(720)
    def test(side_by_side):
        side_by_side[run].result()

    test.__name__, test.__doc__, test.run = body.__name__, body.__doc__, run
    return test


def is_together(item):
    return "side_by_side" in item.fixturenames
