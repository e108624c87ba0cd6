import json

import pytest
import yaml

from support import ROOT

CORPUS = yaml.safe_load((ROOT / "tests/manifests.yaml").read_text())
EXAMPLE = ROOT / "manifests/examples/fashion-mlp.yaml"


@pytest.mark.parametrize("case", CORPUS["cases"], ids=lambda case: case["name"])
def test_the_corpus(lockstep, case):
    document = {**CORPUS["base"], **case.get("top", {})}
    for part in ("metadata", "spec"):
        document[part] = {**document[part], **case.get(part, {})}
    result = lockstep("validate", "-", input=json.dumps(document), status=2 if "refused" in case else 0)
    assert case.get("refused", "") in result.stderr


@pytest.mark.parametrize("path", sorted(EXAMPLE.parent.glob("*.yaml")), ids=lambda path: path.name)
def test_what_it_prints_is_the_same_manifest_again(lockstep, path):
    printed = lockstep("validate", path).stdout
    assert yaml.safe_load(printed) == json.loads(lockstep("validate", path, "--json").stdout)
    assert lockstep("validate", "-", input=printed).stdout == printed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows(lockstep, tmp_path, encoding):
    (tmp_path / "run.yaml").write_bytes(EXAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    assert lockstep("validate", tmp_path / "run.yaml").stdout == lockstep("validate", EXAMPLE).stdout


def test_set_changes_adds_and_removes(lockstep):
    changes = ["spec.workers=4", "spec.model.hidden=[8, 4]", "spec.goal=null", "metadata.labels.team=a"]
    document = json.loads(lockstep("validate", EXAMPLE, "--json", *(f"--set={c}" for c in changes)).stdout)
    spec = document["spec"]
    assert (spec["workers"], spec["model"]["hidden"], "goal" in spec) == (4, [8, 4], False)
    assert document["metadata"]["labels"] == {"team": "a"}
    assert "did you mean workers?" in lockstep("validate", EXAMPLE, "--set", "spec.worker=4", status=2).stderr
