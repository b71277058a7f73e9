"""The `serve` command."""

import gc
import json
import signal
import sys
from typing import Annotated

import typer

from mlcli.cli.extras import Explain, ExplainedClass, Interval, Reasons
from mlcli.cli.options import Json, Model, configured
from mlcli.workflows.config import SERVE_KEYS, Config

Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in, without a password.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")]
MaxBody = Annotated[float, typer.Option(metavar="MB", help="Refuse a larger request.")]


@configured(*SERVE_KEYS, threshold="Probability or anomaly score from which a row is flagged.")
def command(
    model: Model,
    config: Config,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    max_body: MaxBody = 10,
    interval: Interval = None,
    explain: Explain = False,
    reasons: Reasons = None,
    explained_class: ExplainedClass = None,
    as_json: Json = False,
) -> None:
    """Answer requests for predictions over HTTP.

    \b
    Examples:
      mlcli serve model.mlcli --port 8000
      curl localhost:8000/predict --json '[{"age": 41, "plan": "basic"}]'
    """
    from mlcli.workflows.extras import Extras
    from mlcli.workflows.serve import serve
    from mlcli.workflows.trained_model import open_model

    def announce(url: str) -> None:
        # Commands put off collecting garbage, which a process that keeps running cannot.
        gc.freeze()
        gc.set_threshold(2000)
        # The server raises the signal again once it has finished its requests.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        line = f"Serving at {url}/predict. Stop with Ctrl-C."
        print(json.dumps({"url": url}) if as_json else line, flush=True)

    extras = Extras(explain, reasons, explained_class, interval)
    serve(open_model(model, config), config, host, port, max_body, announce, extras)
