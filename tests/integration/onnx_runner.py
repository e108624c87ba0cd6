"""Runs where onnxruntime is. Each line of input names a model and an .npz of columns, and gets JSON."""

import json
import sys

import numpy as np
import onnx
import onnxruntime

TYPES = {"tensor(double)": "f8", "tensor(float)": "f4", "tensor(uint8)": "u1", "tensor(string)": object}


def convert(column, wanted):
    """Text stays as the file spells it, and numbers get NaN for their gaps."""
    if column.dtype.kind == "U" and wanted is not object:
        column = np.where(np.isin(column, ["", "NA"]), "nan", column)
    return column.astype(wanted)


def reply(model, columns):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    feed = {port.name: convert(columns[port.name], TYPES[port.type]) for port in session.get_inputs()}
    values = session.run(None, feed)
    alone = session.run(None, {name: column[:1] for name, column in feed.items()})
    assert [len(value) for value in alone] == [1] * len(values)
    return {
        "inputs": {port.name: [port.type[7:-1], *port.shape] for port in session.get_inputs()},
        "outputs": {port.name: value.tolist() for port, value in zip(session.get_outputs(), values)},
        "metadata": session.get_modelmeta().custom_metadata_map,
    }


if __name__ == "__main__":
    for line in sys.stdin:
        model, columns = json.loads(line)
        try:
            print(json.dumps(reply(model, np.load(columns))), flush=True)
        except Exception as error:
            print(json.dumps({"error": repr(error)}), flush=True)
