"""The Shapley values of a model's targets, as columns of numbers and as reasons in words."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mlcli.core.composition import PredictorUnion
from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import format_number, shorten
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.engines.losses import softmax
from mlcli.inspection.shap.attribution import Attribution
from mlcli.inspection.shap.background import Background
from mlcli.inspection.shap.explainer import make_explainer
from mlcli.inspection.shap.reference import make_reference
from mlcli.io.encoders import DateEncoder, TableEncoder
from mlcli.io.table import BLANK, Column, StringColumn, Table, to_strings
from mlcli.io.timestamps import format_timestamp
from mlcli.tasks.fitted_model import FittedModel
from mlcli.workflows.extras import EXPLAINED_OUTPUT, Extras

R = TypeVar("R")

_BLOCK_CELLS, _MAX_BLOCK_ROWS = 1 << 18, 512
_MAX_CELL_LENGTH = 40
# A value under this share of the row's largest is a rounding error.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Output:
    """What one set of values adds up to."""

    name: str
    # As it reads in a sentence.
    phrase: str


class ModelExplainer:
    """Explains each target of a supervised model, in the columns of its table."""

    def __init__(self, fitted: FittedModel, background: Background) -> None:
        schema, pipeline = fitted.require_schema(), fitted.pipeline
        self._encoder, self.targets = schema.encoder, [target.info for target in schema.targets]
        self._file_order = {name: i for i, name in enumerate(schema.columns)}
        self.columns = [own.column for own in schema.encoder.encoders]
        reference, first = make_reference(background, schema.encoder.features), pipeline.steps[0]
        is_alone = len(pipeline.steps) == 1
        models = first.models if is_alone and isinstance(first, PredictorUnion) else [pipeline]
        self._explainers = [make_explainer(model, reference) for model in models]
        pairs = zip(self.targets, self._attribute(reference.rows[:1]), strict=True)
        # By target, and then by class.
        self.outputs = [_list_outputs(target, found) for target, found in pairs]

    def _attribute(self, x: Array) -> list[Attribution]:
        found = [explain(x) for explain in self._explainers]
        if len(found) == len(self.targets):
            return found
        whole, ends = found[0].apply_links(), np.cumsum([own.n_outputs for own in self.targets])
        bases, values = (np.split(own, ends[:-1], axis=-1) for own in (whole.base, whole.values))
        return [*map(Attribution, bases, values)]

    def explain(self, x: Array) -> list[Attribution]:
        """Explain each target, with a score for each of its `outputs`."""
        return [*map(_score_classes, self.targets, self._attribute(x))]

    def choose_classes(self, label: str | None) -> list[int]:
        """Choose each target's output: the class `label`, else the positive one, else the first."""
        named = dict[int, int]()
        for i, target in enumerate(self.targets):
            with suppress(UserError):
                if label is not None and target.classes:
                    named[i] = target.find_class(label)
        if label is not None and not named:
            if not (labelled := [target for target in self.targets if target.classes]):
                raise UserError("--class is for classes, and this model predicts numbers.")
            labelled[0].find_class(label)
        return [named.get(i, target.positive or 0) for i, target in enumerate(self.targets)]

    def make_columns(
        self, table: Table, predictions: Mapping[str, Column], extras: Extras
    ) -> dict[str, Column]:
        """Make the columns of `extras`, and add to the table's findings what the values sum to."""
        chosen, made = self.choose_classes(extras.label), dict[str, Column]()
        parsed = self._encoder.parse(replace(table, findings=[]))
        suffixes = [f"_{own.column}" if len(self.targets) > 1 else "" for own in self.targets]
        # For each target, the output that each row's reasons are about.
        subjects = [
            predicted.codes
            if isinstance(predicted := predictions[f"prediction{suffix}"], StringColumn)
            and len(target.classes) > 2
            and extras.explained_class is None
            else np.full(table.rows, output)
            for target, suffix, output in zip(self.targets, suffixes, chosen, strict=True)
        ]

        def select(rows: slice) -> list[tuple[Array, Array, Array]]:
            each = self.explain(self._encoder.encode(dict(parsed), rows))
            places = np.arange(rows.stop - rows.start)
            return [
                (
                    np.full(len(places), found.base[output]),
                    found.values[:, :, output].copy(),
                    found.values[places, :, subject[rows]],
                )
                for found, output, subject in zip(each, chosen, subjects, strict=True)
            ]

        blocks = self.map_row_blocks(select, table.rows)
        cells = format_cells(self._encoder, table, parsed) if extras.reasons else []
        for i, suffix in enumerate(suffixes):
            base, values, told = map(np.concatenate, zip(*(own[i] for own in blocks), strict=True))
            if extras.explain:
                self._add_values(made, f"shap{suffix}_", base, values)
                table.findings.extend(_describe_sum(self.targets[i], self.outputs[i][chosen[i]]))
            if extras.reasons:
                phrases = [self.outputs[i][own].phrase for own in subjects[i].tolist()]
                reasons = self._write_reasons(told, cells, phrases, int(extras.reasons))
                made |= {f"reason{suffix}_{n}": own for n, own in enumerate(reasons, 1)}
        return made

    def map_row_blocks(self, work: Callable[[slice], R], count: int) -> list[R]:
        """Split rows into blocks whose values for all classes are small."""
        cells = len(self.columns) * sum(target.n_outputs for target in self.targets)
        return map_blocks(work, count, int(np.clip(_BLOCK_CELLS // cells, 16, _MAX_BLOCK_ROWS)))

    def _add_values(self, made: dict[str, Column], prefix: str, base: Array, values: Array) -> None:
        pairs = zip(self.columns, values.T, strict=True)
        for column, own in [
            ("base", base),
            *sorted(pairs, key=lambda pair: self._file_order.get(pair[0], 0)),
        ]:
            name = prefix + column
            # The table may have a column that is itself named base.
            while name in made:
                name += "_"
            # Adding 0 turns −0 into 0.
            made[name] = own + 0.0

    def _write_reasons(
        self, values: Array, cells: Sequence[Array], phrases: Sequence[str], count: int
    ) -> list[StringColumn]:
        """Put each row's largest values into words. A column without effect is no reason."""
        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        largest = np.take_along_axis(values, order, axis=1)
        has_effect = np.abs(largest) > _NEGLIGIBLE * np.abs(largest[:, :1])
        codes, texts = np.full((count, len(values)), BLANK), [list[str]() for _ in range(count)]
        for row, rank in np.argwhere(has_effect).tolist():
            place, value = order[row, rank], float(largest[row, rank])
            cell = shorten(" ".join(cells[place][row].split()), _MAX_CELL_LENGTH) or "(blank)"
            codes[rank, row] = len(texts[rank])
            texts[rank].append(
                f"{self.columns[place]} = {cell} {'raises' if value > 0 else 'lowers'} "
                f"{phrases[row]} by {format_number(abs(value))}"
            )
        return [*map(StringColumn, codes, texts)]


def _list_outputs(target: TargetInfo, found: Attribution) -> list[Output]:
    if not target.classes:
        name = f"log {target.column}" if found.links else target.column
        return [Output(name, name)]
    if not found.links:
        return [
            Output(f"p_{own}", f"the probability of {target.column}={own}")
            for own in target.classes
        ]
    names = [f"log odds of {target.column}={own}" for own in target.classes]
    if found.links[0] is not softmax:
        names = [f"ordinal score of {target.column}"] * len(names)
    return [Output(name, f"the {name}") for name in names]


def _score_classes(target: TargetInfo, found: Attribution) -> Attribution:
    """Give each class its mean log odds against the others. Ordered ones share a single score."""
    count = len(target.classes)
    if not (count and found.links):
        return found
    if found.links[0] is not softmax:
        return found.map_linearly(np.ones((1, count)))
    return found.map_linearly((count * np.eye(count) - 1) / (count - 1))


def _describe_sum(target: TargetInfo, output: Output) -> list[Finding]:
    if output.name == target.column:
        return []
    has_choice = len(target.classes) > 2 and not output.name.startswith("ordinal")
    message = f"The shap_ columns add up to {output.phrase}."
    message += " --class chooses another class." if has_choice else ""
    return [Finding(EXPLAINED_OUTPUT, message, target.column)]


def format_cells(encoder: TableEncoder, table: Table, parsed: Mapping[str, Column]) -> list[Array]:
    """List the texts of each column that the model reads. A date that is a number becomes one."""
    cells = []
    for own in encoder.encoders:
        column, seconds = table.columns[table.require(own.column)], parsed[own.column]
        is_date = isinstance(own, DateEncoder) and not isinstance(seconds, StringColumn)
        if is_date and not (own.needs_text and isinstance(column, StringColumn)):
            times = to_strings(seconds)
            column = replace(times, values=[format_timestamp(float(t)) for t in times.values])
        cells.append(to_strings(column).texts())
    return cells
