"""What scripts ordinarily do with MLflow. It knows nothing of Lockstep."""

import math
import tempfile
from pathlib import Path

import mlflow
import numpy
from mlflow.exceptions import MlflowException


class Doubler(mlflow.pyfunc.PythonModel):
    def predict(self, model_input: list[int], params=None):
        return [2 * number for number in model_input]


def error_of(call, *arguments):
    try:
        call(*arguments)
    except MlflowException as error:
        return error.error_code


experiment = mlflow.set_experiment("vision & co/é+1")
assert experiment.name == "vision & co/é+1"
client = mlflow.MlflowClient()
with mlflow.start_run(run_name="first", tags={"team": "a"}) as run:
    run_id = run.info.run_id
    mlflow.log_params({"lr": 0.01, "seed": 2**63 + 1, "empty": ""})
    mlflow.log_param("lr", 0.01)
    assert error_of(mlflow.log_param, "lr", 0.02) == "INVALID_PARAMETER_VALUE"
    assert error_of(mlflow.log_params, {"new": 1, "lr": 0.03}) == "INVALID_PARAMETER_VALUE"
    mlflow.set_tags({"note": 'a "b"\n🙂', "draft": "yes"})
    mlflow.delete_tag("draft")

    for step in (0, 2, 1):
        mlflow.log_metric("loss", 1 / (step + 1), step=step, timestamp=1700000000123 + step)
    mlflow.log_metrics({"nan": math.nan, "up": math.inf, "down": -math.inf}, step=2**63 - 1)
    for step in range(50):
        mlflow.log_metric("val/é", step, step=step, synchronous=False)
    mlflow.flush_async_logging()

    mlflow.log_input(mlflow.data.from_numpy(numpy.eye(3), name="eye", digest="d1"), "training")
    mlflow.log_text("hello", "notes/a.txt")
    mlflow.log_dict({"a": 1}, "config.json")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "large.bin").write_bytes(bytes(8 << 20))
        mlflow.log_artifacts(folder, "weights")
    assert [file.path for file in client.list_artifacts(run_id)] == ["config.json", "notes", "weights"]

    for name in ("trial", "trial", None):
        with mlflow.start_run(run_name=name, nested=True):
            mlflow.log_param("lr", name)
            mlflow.log_metric("loss", 9)
            mlflow.log_text("inner", "a.txt")
    model = mlflow.pyfunc.log_model(name="model", python_model=Doubler(), pip_requirements=[], step=2)

for uri in (model.model_uri, f"runs:/{run_id}/model"):
    assert mlflow.pyfunc.load_model(uri).predict([1, 2]) == [2, 4]

with mlflow.start_run(run_name="second"):
    mlflow.log_param("lr", 0.5)
with mlflow.start_run(run_id=run_id):
    data = mlflow.active_run().data
    assert data.params == {"lr": "0.01", "seed": str(2**63 + 1), "empty": ""}
    assert data.tags["team"] == "a" and "draft" not in data.tags
    assert data.metrics["loss"] == 1 / 3 and math.isnan(data.metrics["nan"]) and data.metrics["down"] < -1e308
ended = client.get_run(run_id)
assert (ended.info.status, ended.info.run_name) == ("FINISHED", "first")
assert ended.inputs.dataset_inputs[0].dataset.digest == "d1"
assert error_of(client.get_run, "0" * 32) == "RESOURCE_DOES_NOT_EXIST"
