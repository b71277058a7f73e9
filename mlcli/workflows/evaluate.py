"""Score a saved model, and hold it to the user's limits."""

from collections.abc import Sequence
from dataclasses import replace

from mlcli.core.errors import UserError, quoted, unknown
from mlcli.core.splitters import PARTS
from mlcli.io.numbers import is_plain
from mlcli.render.blocks import Finding, Result, figure
from mlcli.tasks import family_of
from mlcli.workflows.config import Config
from mlcli.workflows.load_model import open_model
from mlcli.workflows.run_records import flat_metrics


def evaluate(
    model: str | None,
    options: Config,
    on: str | None,
    floors: Sequence[str],
    ceilings: Sequence[str],
) -> Result:
    if on not in (None, *PARTS):
        raise unknown("part", on or "", PARTS)
    limits = [
        (*_parse_limit(text), sign)
        for sign, texts in ((1, floors), (-1, ceilings))
        for text in texts
    ]
    opened = open_model(model, options)
    result = family_of(opened.saved.task).evaluate(opened, on)
    scores, missed = flat_metrics(result.document["metrics"]), []
    for metric, limit, sign in limits:
        if metric not in scores:
            raise unknown("metric", metric, scores)
        if not sign * scores[metric] >= sign * limit:
            side = "under" if sign > 0 else "over"
            missed.append(
                Finding("limit_missed", f"{metric} is {figure(scores[metric])}, {side} {limit:g}.")
            )
    findings = [*result.findings, *missed]
    document = {"algorithm": opened.saved.algorithm, "model": opened.path, **result.document}
    return replace(result, document=document, findings=findings, exit_status=int(bool(missed)))


def _parse_limit(text: str) -> tuple[str, float]:
    metric, _, value = text.rpartition("=")
    if not metric or not is_plain(value.strip()):
        raise UserError(
            f"A limit is written METRIC=VALUE, such as accuracy=0.9, not {quoted(text)}."
        )
    return metric.strip(), float(value)
