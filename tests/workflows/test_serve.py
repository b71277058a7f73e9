"""The HTTP service: as a process on loopback, and as an application in this process."""

import gzip
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from store_models import MODELS, make_table
from tables import codes_of, mixed_frame, write

import mlcli as library

ROW = {"a": 101.5, "b": None, "c": 0.2, "colour": "red"}
CSV = {"Content-Type": "text/csv"}


@pytest.fixture(scope="module")
def model():
    frame = mixed_frame(600)[[*ROW, "pair"]]
    return library.train(frame, "pair", algorithm="logistic-regression").model


@pytest.fixture(scope="module")
def client(model):
    with TestClient(library.make_app(model)) as opened:
        yield opened


@pytest.mark.skipif(sys.platform == "win32", reason="It sends signals.")
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_process_serves_many_clients_and_stops_cleanly(model, stop, status):
    model.save("m.mlcli")
    options = ["--port", "0", "--max-body", "0.1", "--json"]
    command = [sys.executable, "-m", "mlcli", "serve", "m.mlcli", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as caller:
                assert caller.post("/predict", json=[ROW | {"a": "tall"}]).status_code == 422
                assert caller.post("/predict", content=b" " * 100_001).status_code == 413
                rows = [ROW | {"a": 80 + i, "b": 0} for i in range(48)]

                def call(i):
                    # Every eighth request is large enough for another thread.
                    answer = caller.post("/predict", json=[rows[i]] * (1 if i % 8 else 200))
                    return answer.json()["predictions"][-1]["p_yes"]

                with ThreadPoolExecutor(16) as pool:
                    found = list(pool.map(call, range(len(rows))))
                assert found == pytest.approx(model.predict(pd.DataFrame(rows)).p_yes.tolist())
                assert caller.get("/health").json()["status"] == "ok"
            server.send_signal(stop)
            assert (server.wait(60), server.stderr.read()) == (status, b"")
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("name", "new"),
    [
        ("format-2/default-boosting-amount", "new.csv"),
        ("format-1/several-apart", "new.csv"),
        ("format-1/grouped", "new.csv"),
        ("format-2/log-target", "new.csv"),
        ("format-2/blank-floor", "new.csv"),
        ("format-2/table-rules", "new.csv"),
        ("format-2/kmeans", "table.csv"),
        ("format-2/pca", "table.csv"),
        ("format-2/grid", "states.csv"),
        ("format-2/tic-tac-toe", "boards.csv"),
    ],
)
def test_json_and_csv_give_what_predict_gives(mlcli, name, new):
    path, data = MODELS / f"{name}.mlcli", MODELS / new
    expected = mlcli("predict", path, data, "--json").json["predictions"]
    caller = TestClient(library.make_app(path))
    answer = caller.post("/predict", content=data.read_bytes(), headers=CSV)
    assert answer.json()["predictions"] == expected
    typed = pd.read_csv(data, keep_default_na=False, na_values=[""])
    for frame in (typed, pd.read_csv(data, dtype=str, keep_default_na=False)):
        rows = json.loads(frame.to_json(orient="records"))
        assert caller.post("/predict", json=rows).json()["predictions"] == expected
        alone = caller.post("/predict", json=rows[-1]).json()["predictions"]
        pd.testing.assert_frame_equal(pd.DataFrame(alone), pd.DataFrame(expected[-1:]))
    assert caller.get("/openapi.json").status_code == 200


def test_a_json_number_has_a_point_whatever_training_had():
    frame = mixed_frame(100)[["a", "c", "amount"]]
    data = write(frame.to_csv(sep=";", decimal=",", index=False))
    trained = library.train(data, "amount", algorithm="linear-regression").model
    rows = [{"a": 101.234, "c": 1.234}, {"a": "101,234", "c": 1.234}]
    found = TestClient(library.make_app(trained)).post("/predict", json=rows).json()["predictions"]
    expected = trained.predict(pd.DataFrame(rows[:1])).prediction[0]
    assert [own["prediction"] for own in found] == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([ROW | {"a": "tall"}], "'a'"),
        ([ROW] * 20 + [ROW | {"c": "tall"}], "'c'"),
        ([ROW, {"a": 1, "b": 2, "c": 3}], "Row 2 of the request lacks column 'colour'"),
        ([{"a": 1, "b": 2, "c": 3, "color": "red"}], "'color' meant to be 'colour'"),
        ([ROW | {"b": [1]}], "'b'"),
        ([ROW | {"a": True}], "'a'"),
        ([ROW | {"colour": 3}], "'colour'"),
        ([ROW | {"a": "\ud800"}], "'a'"),
        ([{}], "'a'"),
        ([[1, 2]], "not a JSON object"),
        (b"[{", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
        (b"a,b,c,colour\ntall,1,1,red\n", "'a'"),
        (b"a,b,c,colour\n", "no rows"),
        (b"", "empty"),
        pytest.param(gzip.compress(b"a,b,c,colour\n1,1,1,red\n"), "compressed", id="gzip"),
    ],
)
def test_a_bad_request_is_told_why(client, body, words):
    answer = client.post("/predict", content=body if isinstance(body, bytes) else json.dumps(body))
    assert answer.status_code == 422
    assert words in answer.json()["detail"]


def test_findings_come_with_the_predictions(client):
    def post(rows):
        return client.post("/predict", json=rows).json()

    assert post([]) == {"predictions": [], "findings": []}
    assert codes_of(post([ROW | {"b": 0, "note": {"unused": []}}])) == set()
    assert codes_of(post([ROW | {"a": 3000, "b": 0}])) == {"scale_changed"}
    assert codes_of(post([ROW | {"colour": "pink", "b": 0}])) == {"unseen_category"}


def test_the_schema_is_the_models_and_its_example_works():
    frame = make_table(120, 0).drop(columns=["amount", "grade"])
    caller = TestClient(library.make_app(library.train(frame, "pair", algorithm="naive-bayes")))
    operation = caller.get("/openapi.json").json()["paths"]["/predict"]["post"]
    row = operation["requestBody"]["content"]["application/json"]["schema"]["items"]
    assert set(row["required"]) == set(frame) - {"pair"}
    assert row["properties"]["a"]["type"] == ["number", "null"]
    assert set(row["properties"]["colour"]["examples"]) == {"red", "green", "blue"}
    answer = operation["responses"]["200"]["content"]["application/json"]["schema"]
    (found,) = caller.post("/predict", json=row["examples"]).json()["predictions"]
    assert list(found) == answer["properties"]["predictions"]["items"]["required"]


def test_the_threshold_applies(model):
    for threshold, label in ((0.001, "yes"), (0.999, "no")):
        caller = TestClient(library.make_app(model, threshold=threshold))
        assert caller.post("/predict", json=ROW).json()["predictions"][0]["prediction"] == label


def test_reasons_come_with_the_predictions(model):
    with TestClient(library.make_app(model, explain=True, reasons=1)) as opened:
        answer = opened.post("/predict", json=[ROW | {"b": 0}]).json()["predictions"][0]
    expected = model.predict(pd.DataFrame([ROW | {"b": 0}]), explain=True, reasons=1)
    assert answer == pytest.approx(expected.iloc[0].to_dict())


def test_a_server_that_cannot_start_says_why(mlcli, model):
    model.save("m.mlcli")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        mlcli("serve", "m.mlcli", "--port", port).refused("Cannot listen", "--port")
        mlcli("serve", "m.mlcli", "--port", port, "--threshold", 7).refused("threshold")
        mlcli("serve", "m.mlcli", "--port", port, "--max-body", 0).refused("above 0")
