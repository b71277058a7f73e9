"""The HTTP service, which answers with what `predict` would write."""

import asyncio
import json
import math
import socket
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mlcli import __version__
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.parallel import limit_threads
from mlcli.core.plain_json import to_plain_json
from mlcli.io.frame import make_records
from mlcli.io.request import REQUEST_NAME, JsonRowSource, parse_json_rows
from mlcli.io.source import CsvSource, Source
from mlcli.io.table import fold_name
from mlcli.tasks import get_task
from mlcli.workflows.config import Config
from mlcli.workflows.extras import NO_EXTRAS, Extras
from mlcli.workflows.openapi import describe_prediction, make_example_row
from mlcli.workflows.trained_model import TrainedModel

try:
    import uvicorn
    from fastapi import FastAPI, Request, Response
    from starlette.middleware.body_limit import RequestBodyLimitMiddleware
    from starlette.requests import ClientDisconnect
except ImportError:
    raise UserError(
        "serve needs FastAPI and uvicorn.", "Install the extra: pip install '.[serve]'"
    ) from None

# A body up to this size is predicted sooner than it could be handed to another thread.
_SMALL_BODY_BYTES = 4096
_SHUTDOWN_SECONDS = 30


class _Predictor:
    """Predicts the rows in the body of a request."""

    def __init__(self, model: TrainedModel, config: Config, extras: Extras) -> None:
        self._extras = extras
        self._model, self._config = model, replace(config, data=REQUEST_NAME)
        schema = self._schema = model.fitted.schema
        self._needed = {fold_name(e.column) for e in (schema.encoder.encoders if schema else ())}

    def answer(self, body: bytes, content_type: str) -> bytes:
        """Make the JSON of the answer. Raises `UserError` for a body that cannot be predicted."""
        if body.startswith(b"\x1f\x8b"):
            # Unpacked, it could be any number of times the limit on a request's size.
            raise UserError("The request is compressed.", "Send plain JSON or CSV.")
        source: Source = CsvSource(REQUEST_NAME, body)
        if "json" in content_type or (
            "csv" not in content_type and body.lstrip().startswith((b"[", b"{"))
        ):
            source = JsonRowSource(REQUEST_NAME, parse_json_rows(body), self._needed, self._schema)
            if not source.rows:
                return _dump_json({"predictions": [], "findings": []})
        predictions, findings = self.predict(source)
        # In a long file a stray cell is only noted. Here a row's fate must not depend on others.
        if stray := next((found for found in findings if found.code == "stray_text"), None):
            raise UserError(stray.message.replace(", taken as missing", ""), "Send null instead.")
        return _dump_json({"predictions": predictions, "findings": [*map(vars, findings)]})

    def predict(self, source: Source) -> tuple[list[dict[str, Any]], list[Finding]]:
        config, findings = replace(self._config, sources={REQUEST_NAME: source}), list[Finding]()
        with limit_threads(config.threads):
            batches = self._model.predict_batches(config, (), findings, extras=self._extras)
            return [record for columns in batches for record in make_records(columns)], findings

    def warm_up(self) -> dict[str, Any]:
        """Load and compile all that a request needs, and return a made-up row's prediction.

        This also refuses options that the model has no use for.
        """
        task = get_task(self._model.task)
        self._config.to_run_spec().refuse_for_task(self._model.task, task.title)
        task.probe(self._model.fitted)
        if self._schema is None:
            return {}
        body = json.dumps(make_example_row(self._model.fitted)).encode()
        source = JsonRowSource(REQUEST_NAME, parse_json_rows(body), self._needed, self._schema)
        return self.predict(source)[0][0]


def _dump_json(document: Any) -> bytes:
    try:
        return json.dumps(document, allow_nan=False).encode()
    except ValueError:
        return json.dumps(to_plain_json(document)).encode()


def make_app(
    model: TrainedModel, config: Config, max_body: float, extras: Extras = NO_EXTRAS
) -> FastAPI:
    """Make the application, with its model warm. `max_body` is in megabytes."""
    if not 0 < max_body < math.inf:
        raise UserError(f"The limit on a request's size must be above 0 MB, not {max_body}.")
    predictor = _Predictor(model, config, extras)
    operation = describe_prediction(model.fitted, predictor.warm_up())
    # The pages for browsing the schema would load scripts from another site.
    app = FastAPI(
        title=f"mlcli {model.algorithm}", version=__version__, docs_url=None, redoc_url=None
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=int(max_body * 1e6))
    # A large request uses every processor, and many times its size in memory.
    turn = asyncio.Lock()

    @app.post("/predict", openapi_extra=operation)
    async def predict(request: Request) -> Response:
        """Predict a JSON list of rows, or a CSV table."""
        try:
            arguments = await request.body(), request.headers.get("content-type", "").lower()
            if len(arguments[0]) <= _SMALL_BODY_BYTES:
                return Response(predictor.answer(*arguments), media_type="application/json")
            async with turn:
                answer = await asyncio.to_thread(predictor.answer, *arguments)
            return Response(answer, media_type="application/json")
        except UserError as error:
            return Response(_dump_json({"detail": str(error)}), 422, media_type="application/json")
        except ClientDisconnect:
            return Response(status_code=400)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Say that the model is ready, and what it is."""
        return {"status": "ok", "algorithm": model.algorithm, "task": model.task}

    return app


def serve(
    model: TrainedModel,
    config: Config,
    host: str,
    port: int,
    max_body: float,
    announce: Callable[[str], object] = lambda url: None,
    extras: Extras = NO_EXTRAS,
) -> None:
    """Answer requests until a signal ends that. `announce` gets the URL once it is listening."""
    app = make_app(model, config, max_body, extras)
    server = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    server.load()
    with _listen(host, port) as listener:
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        announce(f"http://{address}:{listener.getsockname()[1]}")
        uvicorn.Server(server).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise UserError("The address to listen on is empty.", "Leave out --host.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on port {port} of {host}: {error}.", "Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, a small answer waits 40 ms for an acknowledgment.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
