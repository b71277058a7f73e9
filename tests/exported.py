"""Running an exported model in ONNX Runtime, beside the model that it was made from."""

import json
import warnings

import numpy as np
import onnx
import onnxruntime

import mlcli
from mlcli.storage.privacy import list_stored_parts
from mlcli.storage.type_tags import get_tag


def open_session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def run_session(session, frame):
    """The outputs by name, for a frame whose columns are turned into the types of the inputs."""
    feed = {}
    for port in session.get_inputs():
        column = frame[[port.name]]
        if port.type == "tensor(string)":
            feed[port.name] = column.astype(object).fillna("").astype(str).to_numpy(object)
        else:
            feed[port.name] = column.replace("", np.nan).to_numpy(float)
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def check_parity(model, frame, typed=None, tolerance=1e-9, **options):
    """Export a model, and compare its outputs. `typed` is `frame` with numbers as numbers."""
    mlcli.export(model, "model.onnx", **options)
    onnx.checker.check_model("model.onnx", full_check=True)
    session = open_session("model.onnx")
    found = run_session(session, frame if typed is None else typed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = model.predict(frame, **options)
    # A network computes in single precision, and its export in double.
    tolerance = 1e-4 if _has_network(model) else tolerance
    for name, values in found.items():
        if name.startswith("probabilities"):
            classes = json.loads(session.get_modelmeta().custom_metadata_map[name])
            names = [f"p{name.removeprefix('probabilities')}_{label}" for label in classes]
            assert names == [column for column in expected if column in names]
            wanted = np.column_stack([*map(expected.pop, names)])
            np.testing.assert_allclose(values, wanted, rtol=0, atol=tolerance)
        elif values.dtype == object:
            assert values.tolist() == expected.pop(name).astype(str).tolist()
        else:
            wanted = expected.pop(name).to_numpy()
            np.testing.assert_allclose(values, wanted, tolerance, tolerance * np.abs(wanted).max())
    assert expected.columns.empty


def _has_network(model):
    return "network" in map(get_tag, list_stored_parts(model.fitted.model))
