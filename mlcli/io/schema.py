"""The schema: how a model reads the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlcli.core.dataset import Dataset, stack_targets
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array
from mlcli.core.stored import InvalidModel, Stored
from mlcli.io.encoders import NumberEncoder, TableEncoder
from mlcli.io.target import Target


@dataclass(frozen=True)
class Schema(Stored):
    """The fitted encoders of the features and the targets, and the training table's layout."""

    encoder: TableEncoder
    targets: tuple[Target, ...]
    # The training table's columns in order, by which a table without a header is matched.
    columns: tuple[str, ...]
    separator: str
    decimal: str | None
    # The columns in which a training DataFrame had missing values, which are thus known blanks.
    null_columns: tuple[str, ...] = ()
    # Whether rows that are not data are left out, and those that stood under the header.
    skips_extra_rows: bool = False
    header_rows: tuple[dict[str, str], ...] = ()

    def check(self) -> None:
        if not all(isinstance(text, str) for row in self.header_rows for text in row.values()):
            raise InvalidModel("a header is no text")

    def list_marked_columns(self) -> list[str]:
        """List the numeric columns in which a point or a dash is not for a CSV parser to read."""
        numeric = [own for own in self.encoder.encoders if isinstance(own, NumberEncoder)]
        formats = {own.column: own.format for own in numeric}
        formats |= {target.column: target.format for target in self.targets}
        return [name for name, own in formats.items() if own and own.has_own_marks]

    def make_dataset(
        self,
        x: Array,
        labels: Sequence[Array],
        weight: Array | None,
        groups: Array | None = None,
        time: Array | None = None,
    ) -> Dataset:
        if weight is not None and not weight.any():
            raise UserError(
                "Every row of one part of the data has the weight 0.", "Drop those rows."
            )
        y, targets = stack_targets(labels, len(x)), tuple(target.info for target in self.targets)
        return Dataset(x, self.encoder.features, y, targets, groups=groups, time=time).with_weight(
            weight
        )
