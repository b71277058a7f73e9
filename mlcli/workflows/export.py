"""Writing a model as ONNX, or refusing it with a command that trains one that can be written."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.findings import Suggestion, suggest_training
from mlcli.core.formatting import join_limited, quote
from mlcli.io.encoders import CategoryEncoder, NumberEncoder
from mlcli.io.target import MAX_NUMBERED_CLASSES
from mlcli.storage.atomic import atomic_write, check_output
from mlcli.storage.privacy import holds_training_rows
from mlcli.storage.type_tags import get_tag
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import FittedModel
from mlcli.tasks.supervised.task import Supervised
from mlcli.tasks.threshold import parse_threshold
from mlcli.workflows.config import READING_KEYS, Config
from mlcli.workflows.result import Result
from mlcli.workflows.suggestions import complete_suggestion
from mlcli.workflows.trained_model import TrainedModel

try:
    import onnx
    from google.protobuf.message import DecodeError
except ImportError:
    raise UserError(
        "export needs the onnx package.", "Install the extra: pip install '.[export]'"
    ) from None

from mlcli.onnx_export import model as onnx_model

_DEFAULT_OUTPUT = "model.onnx"


@dataclass(frozen=True)
class Port:
    """An input or an output of an exported model."""

    name: str
    # double or string
    type: str
    description: str


@dataclass(frozen=True)
class ExportResult(Result):
    """The ONNX file that was written, with its inputs and outputs."""

    out: str
    inputs: list[Port]
    outputs: list[Port]
    holds_training_rows: bool


def export(
    model: TrainedModel, config: Config, format_suggestion: Callable[[Suggestion], str]
) -> ExportResult:
    """Write `config.out`. A refusal shows its suggestion by `format_suggestion`."""
    fitted, out = model.fitted, config.out or _DEFAULT_OUTPUT
    if problem := _find_problem(fitted):
        suggestion = _suggest_exportable(model)
        hint = suggestion and f"This trains a model that can be: {format_suggestion(suggestion)}"
        raise UserError(problem, hint or "")
    _check_output(out, model)
    targets = [target.info for target in fitted.require_schema().targets]
    threshold = parse_threshold(targets, config.threshold, fitted.threshold)
    converted = onnx_model.convert_model(fitted, threshold)
    with atomic_write(out) as file:
        file.write(converted.SerializeToString())
    inputs, outputs = (
        [*map(_describe, values)] for values in (converted.graph.input, converted.graph.output)
    )
    return ExportResult(out, inputs, outputs, holds_training_rows(fitted))


def _describe(value: onnx.ValueInfoProto) -> Port:
    kind = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
    return Port(value.name, kind.lower(), value.doc_string)


def _check_output(out: str, model: TrainedModel) -> None:
    if out == "-" or Path(out).suffix == ".mlcli":
        raise UserError(f"Cannot export to {out}.", f"Name a file such as {_DEFAULT_OUTPUT}.")
    check_output(out, [model.path, *model.list_input_files()])
    if Path(out).is_file() and Path(out).stat().st_size and not _is_onnx(out):
        raise UserError(f"{out} exists and is not an ONNX model.", "Name another file.")


def _is_onnx(path: str) -> bool:
    try:
        return bool(onnx.load(path, "protobuf", load_external_data=False).graph.output)
    except (DecodeError, OSError):
        return False


def _is_supervised(fitted: FittedModel) -> bool:
    return isinstance(get_task(fitted.task), Supervised)


def _find_problem(fitted: FittedModel) -> str | None:
    if not _is_supervised(fitted):
        return (
            f"This {fitted.algorithm} model cannot be exported, as it is no classifier "
            "or regressor."
        )
    schema = fitted.require_schema()
    if part := onnx_model.find_unconverted(fitted):
        kind = get_tag(part).replace("_", " ")
        return f"This {fitted.algorithm} model cannot be exported: its {kind} has no ONNX form."
    if names := onnx_model.list_text_columns(schema):
        listed = join_limited([*map(quote, names)])
        return f"This model cannot be exported, as it reads free text: column {listed}."
    if names := onnx_model.list_clashing_columns(schema):
        return f"This model cannot be exported: column {quote(names[0])} has an output's name."
    return None


def _suggest_exportable(model: TrainedModel) -> Suggestion | None:
    """Change as little of the model's own run as is needed. None if its table does not allow it."""
    fitted, schema = model.fitted, model.fitted.schema
    if schema is None or model.record is None:
        return None
    config = model.get_training_config()
    dropped = (*onnx_model.list_text_columns(schema), *onnx_model.list_clashing_columns(schema))
    kept = [encoder.column for encoder in schema.encoder.encoders if encoder.column not in dropped]
    if not _is_supervised(fitted):
        targets = config.target or _guess_target(fitted)
        kept = [column for column in kept if column not in targets] if targets else []
        same = {key: getattr(config, key) for key in ("data", "drop", "types", *READING_KEYS)}
        config = Config(target=targets, **same)
    if not kept:
        return None
    if dropped:
        types = {column: kind for column, kind in config.types.items() if column not in dropped}
        # Fewer columns may not make as many components.
        config = replace(config, drop=(*config.drop, *dropped), types=types, pca=None)
    is_sound = _is_supervised(fitted) and not onnx_model.find_unconverted(fitted)
    algorithm = fitted.algorithm if is_sound else registry.DEFAULT
    return complete_suggestion(suggest_training(algorithm), config)


def _guess_target(fitted: FittedModel) -> tuple[str, ...]:
    """Take the table's last column that holds numbers or a few classes, if it has one."""
    schema = fitted.require_schema()
    usable = {
        encoder.column
        for encoder in schema.encoder.encoders
        if isinstance(encoder, NumberEncoder)
        or (
            isinstance(encoder, CategoryEncoder)
            and 1 < len(encoder.levels.names) <= MAX_NUMBERED_CLASSES
        )
    }
    return tuple(column for column in schema.columns if column in usable)[-1:]
