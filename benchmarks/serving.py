"""Single-row requests a second, against FastAPI around a scikit-learn pipeline with LightGBM.

python benchmarks/serving.py TABLE.csv TARGET [REQUESTS]

The target has classes. Each server is a process on loopback, which 16 clients call at once.
"""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil

CLIENTS, WARMING_REQUESTS = 16, 320


def read_table(path):
    return pd.read_csv(path, na_values=[" "])


def serve_peer(path, target, *columns):
    import uvicorn
    from fastapi import FastAPI, Request
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame = read_table(path)
    x = frame[list(columns)]
    categories = [name for name in columns if x[name].dtype.kind not in "if"]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    pipeline = make_pipeline(
        make_column_transformer((encoder, categories), remainder="passthrough"),
        LGBMClassifier(verbose=-1, n_jobs=1),
    ).fit(x, frame[target])
    numbers, app = dict.fromkeys(set(columns) - set(categories), float), FastAPI()

    @app.post("/predict")
    async def predict(request: Request):
        rows = pd.DataFrame(await request.json())
        if rows.isna().to_numpy().any():
            rows = rows.astype(numbers)
        return {"predictions": pipeline.predict_proba(rows).tolist()}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def count_errors(address, bodies, requests):
    def call(client):
        errors = 0
        with closing(http.client.HTTPConnection(address)) as connection:
            for i in range(client, requests, CLIENTS):
                headers = {"Content-Type": "application/json"}
                connection.request("POST", "/predict", bodies[i % len(bodies)], headers)
                response = connection.getresponse()
                errors += response.status != 200 or b"predictions" not in response.read()
        return errors

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(call, range(CLIENTS)))


def measure(command, bodies, requests):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            address = json.loads(server.stdout.readline())["url"].removeprefix("http://")
            count_errors(address, bodies, WARMING_REQUESTS)
            process = psutil.Process(server.pid)
            memory, cpu = process.memory_info().rss, sum(process.cpu_times()[:2])
            start = time.perf_counter()
            errors = count_errors(address, bodies, requests)
            return (
                f"{requests:,}",
                round(requests / (time.perf_counter() - start)),
                1000 * (sum(process.cpu_times()[:2]) - cpu) / requests,
                errors,
                (process.memory_info().rss - memory) / 1e6,
            )
        finally:
            server.terminate()


def main(path, target, requests=10_000):
    from harness import MLCLI, print_header, print_row

    import mlcli

    model = mlcli.train(path, target).model
    columns = [encoder.column for encoder in model.fitted.schema.encoder.encoders]
    rows = json.loads(read_table(path)[columns].head(2000).to_json(orient="records"))
    bodies = [json.dumps([row]).encode() for row in rows]
    print_header("server", "requests", "a second", "CPU ms each", "errors", "growth, MB")
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder) / "model.mlcli")
        ours = [*MLCLI, "serve", saved, "--port", "0", "--json"]
        print_row("mlcli", *measure(ours, bodies, int(requests)))
    peer = [sys.executable, __file__, "--peer", path, target, *columns]
    print_row("scikit-learn and LightGBM", *measure(peer, bodies, int(requests) // 10))


if __name__ == "__main__":
    serve_peer(*sys.argv[2:]) if sys.argv[1] == "--peer" else main(*sys.argv[1:])
