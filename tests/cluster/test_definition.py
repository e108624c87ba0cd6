"""The TrainingRun as the API server serves it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml

from cluster.harness import short_run
from cluster.together import together
from support import BIN, ROOT


def corpus():
    document = yaml.safe_load((ROOT / "tests/manifests.yaml").read_text())
    base = document["base"]
    for case in document["cases"]:
        merged = {part: {**base[part], **case.get(part, {})} for part in ["metadata", "spec"]}
        yield case, json.dumps({**base, **merged, **case.get("top", {})})


def contains(whole, part):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(name in whole and contains(whole[name], value) for name, value in part.items())
    return whole == part


def disagreement(cluster, case, text):
    server = cluster.kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", input=text, check=False)
    local = subprocess.run(
        [BIN / "lockstep", "validate", "-"], input=text, capture_output=True, text=True, timeout=60
    )
    if "refused" in case:
        agree = all(result.returncode != 0 and case["refused"] in result.stderr for result in [server, local])
    else:
        # `validate` also prints the defaults that depend on other fields, which the server cannot know.
        agree = server.returncode == local.returncode == 0 and contains(
            yaml.safe_load(local.stdout)["spec"], json.loads(server.stdout)["spec"]
        )
    return None if agree else f"{case['name']}:\n{server.stdout}{server.stderr}\n{local.stdout}{local.stderr}"


@together
def test_server_and_validate_agree(cluster):
    with ThreadPoolExecutor(3) as pool:
        verdicts = list(pool.map(lambda item: disagreement(cluster, *item), corpus()))
    assert len(verdicts) > 20
    assert not any(verdicts), "\n".join(filter(None, verdicts))


def test_explain_describes_fields(installed):
    text = installed.kubectl("explain", "trainingrun.spec.optimizer").stdout
    assert "learningRate" in text and "schedule" in text
    assert "no description" not in text


@together
def test_refusal_of_a_change_says_how_to_run_again(cluster):
    cluster.apply(short_run("fixed", suspend=True, volume={"claimName": "never"}))
    changed = short_run("fixed", suspend=True, volume={"claimName": "never"}, seed=7)
    refusal = cluster.kubectl("apply", "-f", "-", input=json.dumps(changed), check=False).stderr
    assert "spec.seed" in refusal and "kubectl replace --force" in refusal
    cluster.kubectl("replace", "--force", "-f", "-", input=json.dumps(changed))
    assert cluster.get("trainingrun", "fixed")["spec"]["seed"] == 7


def test_definition_is_small_and_needs_no_webhook(installed):
    """https://github.com/ray-project/kuberay/issues/410, https://github.com/volcano-sh/volcano/issues/3318"""
    definition = installed.get("crd", "trainingruns.lockstep.dev")["spec"]
    assert len(json.dumps(definition)) < 262144 / 2 and definition["conversion"] == {"strategy": "None"}
    hooks = installed.get("validatingwebhookconfigurations,mutatingwebhookconfigurations")
    assert "lockstep" not in json.dumps(hooks)
