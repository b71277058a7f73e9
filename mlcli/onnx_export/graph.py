"""An ONNX graph that is written as NumPy is: each operation on a tensor adds a node."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mlcli import __version__
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array

DOUBLE, INTEGER, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ML_DOMAIN = "ai.onnx.ml"
# The first versions with regular expressions, and with split points in double precision.
OPSETS = {"": 20, ML_DOMAIN: 3}
_IR_VERSION = 9

Operand: TypeAlias = "Tensor | Array | float | str"


def _make_operator(name: str, reflected: bool = False) -> Callable[["Tensor", Operand], "Tensor"]:
    def operate(tensor: "Tensor", other: Operand) -> "Tensor":
        return tensor.graph.apply(name, *((other, tensor) if reflected else (tensor, other)))

    return operate


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Most have a row for each input row, and `width` columns."""

    graph: "Graph"
    name: str
    # The length of the last axis.
    width: int

    # With this, NumPy leaves `array + tensor` to the tensor.
    __array_ufunc__ = None
    __add__, __radd__ = _make_operator("Add"), _make_operator("Add", True)
    __sub__, __rsub__ = _make_operator("Sub"), _make_operator("Sub", True)
    __mul__, __rmul__ = _make_operator("Mul"), _make_operator("Mul", True)
    __truediv__, __rtruediv__ = _make_operator("Div"), _make_operator("Div", True)
    __lt__, __le__ = _make_operator("Less"), _make_operator("LessOrEqual")
    __gt__, __ge__ = _make_operator("Greater"), _make_operator("GreaterOrEqual")
    __and__, __or__ = _make_operator("And"), _make_operator("Or")
    equals, append = _make_operator("Equal"), _make_operator("StringConcat")
    maximum, minimum = _make_operator("Max"), _make_operator("Min")

    def apply(self, operator: str, *others: Operand, **attributes: Any) -> "Tensor":
        return self.graph.apply(operator, self, *others, **attributes)

    def __invert__(self) -> "Tensor":
        return self.apply("Not")

    def __floordiv__(self, other: Operand) -> "Tensor":
        return (self / other).apply("Floor")

    def __mod__(self, other: Operand) -> "Tensor":
        return self - self // other * other

    def __matmul__(self, other: Operand) -> "Tensor":
        matrix = self.graph.to_tensor(other)
        return self.apply("MatMul", matrix, width=matrix.width)

    def __getitem__(self, columns: int | slice | Array) -> "Tensor":
        """Select columns. A single one keeps its axis."""
        chosen = np.atleast_1d(np.arange(self.width)[columns])
        if np.array_equal(chosen, np.arange(self.width)):
            return self
        return self.apply("Gather", self.graph.add_integers(chosen), axis=-1, width=len(chosen))

    def cast(self, kind: int = DOUBLE) -> "Tensor":
        return self.apply("Cast", to=kind)

    def exp(self) -> "Tensor":
        return self.apply("Exp")

    def log(self) -> "Tensor":
        return self.apply("Log")

    def sqrt(self) -> "Tensor":
        return self.apply("Sqrt")

    def softmax(self) -> "Tensor":
        return self.apply("Softmax", axis=-1)

    def clip(self, low: Operand, high: Operand) -> "Tensor":
        return self.maximum(low).minimum(high)

    def is_nan(self) -> "Tensor":
        return self.apply("IsNaN")

    def choose(self, if_true: Operand, if_false: Operand) -> "Tensor":
        return self.apply("Where", if_true, if_false)

    def fill_nan(self, value: Operand) -> "Tensor":
        return self.is_nan().choose(value, self)

    def sum(self) -> "Tensor":
        return self.apply("ReduceSum", self.graph.add_integers([-1]), width=1)

    def argmax(self) -> "Tensor":
        """Find the first of the largest values in each row."""
        return self.apply("ArgMax", axis=-1, width=1)

    def find_smallest(self, k: int) -> tuple["Tensor", "Tensor"]:
        """Find each row's k smallest values, in order, and their columns. Ties go to the first."""
        inputs = [self, self.graph.add_integers([k])]
        values, columns = self.graph.add_node("TopK", inputs, [k, k], largest=0)
        return values, columns

    def reshape(self, *shape: int) -> "Tensor":
        """A length of 0 keeps that of the same axis."""
        return self.apply("Reshape", self.graph.add_integers(shape), width=shape[-1])

    def look_up(self, table: "Tensor | Array") -> "Tensor":
        """Take table[index] for each index. The table's other axes follow those of the indices."""
        if isinstance(table, Tensor):
            return table.apply("Gather", self.cast(INTEGER), width=table.width)
        found = self.look_up(self.graph.add_constant(table))
        return found if table.ndim > 1 else replace(found, width=self.width)

    def look_up_rows(self, table: Array) -> "Tensor":
        """Take a row of a matrix for each row's one index."""
        return self.look_up(table).reshape(0, table.shape[1])

    def replace_columns(self, columns: Array, values: "Tensor") -> "Tensor":
        order = np.arange(self.width)
        order[columns] = self.width + np.arange(len(columns))
        return concatenate([self, values])[order]

    def require(self, condition: "Tensor", message: str) -> "Tensor":
        """Make a run fail with `message` unless the condition holds in every row.

        ONNX has no assertion, but an index out of range is an error that names its node.
        """
        indices = (~condition).cast(INTEGER)
        zeros = self.graph.add_constant(np.zeros(1))
        # No two nodes may have one name.
        return self + zeros.apply("Gather", indices, name=f"{message} ({indices.name})", width=1)


def concatenate(tensors: Sequence[Tensor]) -> Tensor:
    first, *others = [tensor for tensor in tensors if tensor.width] or tensors
    width = sum(tensor.width for tensor in tensors)
    return first.apply("Concat", *others, axis=-1, width=width) if others else first


class Graph:
    """A graph under construction. No value of its own takes one of the `reserved` names."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._names = (name for i in count() if (name := f"v{i}") not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[object, onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._size = 0

    def add_input(self, name: str, kind: int, description: str) -> Tensor:
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1], description))
        return Tensor(self, name, 1)

    def add_output(self, name: str, kind: int, value: Tensor, description: str) -> None:
        """A single column becomes a vector."""
        shape: list[str | int] = ["rows"] if value.width == 1 else ["rows", value.width]
        value = value.reshape(-1) if value.width == 1 else value
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape, description))

    def add_constant(self, values: Array) -> Tensor:
        """Equal constants are stored once, and single precision is stored as it is."""
        stored = numpy_helper.from_array(values)
        key = sha256(stored.SerializeToString()).digest()
        if key not in self._constants:
            stored.name, self._constants[key] = next(self._names), stored
            self._count_bytes(stored.ByteSize())
        tensor = Tensor(self, self._constants[key].name, values.shape[-1] if values.ndim else 1)
        return tensor.cast() if values.dtype == np.float32 else tensor

    def add_integers(self, values: int | Sequence[int] | Array) -> Tensor:
        return self.add_constant(np.array(values, np.int64))

    def to_tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        # ONNX Runtime folds a scalar factor into a matrix product, in single precision.
        values = np.atleast_2d(np.array(operand, object) if isinstance(operand, str) else operand)
        return self.add_constant(values.astype(float) if values.dtype.kind in "iu" else values)

    def apply(
        self, operator: str, *operands: Operand, width: int | None = None, **attributes: Any
    ) -> Tensor:
        """Add a node with one output. Its width is by default that of broadcasting."""
        inputs = [*map(self.to_tensor, operands)]
        if width is None:
            (width,) = np.broadcast_shapes(*(tensor.width for tensor in inputs))
        return self.add_node(operator, inputs, [width], **attributes)[0]

    def add_node(
        self, operator: str, inputs: Sequence[Tensor], widths: Sequence[int], **attributes: Any
    ) -> list[Tensor]:
        outputs = [Tensor(self, next(self._names), width) for width in widths]
        names = [tensor.name for tensor in inputs], [tensor.name for tensor in outputs]
        lists = {key: own for key, own in attributes.items() if isinstance(own, np.ndarray)}
        others = {key: own for key, own in attributes.items() if key not in lists}
        # Some releases of ONNX Runtime cannot fuse nodes that have no names.
        node = helper.make_node(operator, *names, **({"name": outputs[0].name} | others))
        # make_node would test the type of every item, which takes minutes for a forest.
        for key, values in lists.items():
            attribute = helper.make_attribute(key, values[:1].tolist())
            items = attribute.ints or attribute.floats or attribute.strings
            items.extend(values[1:].tolist())
            node.attribute.append(attribute)
        self._count_bytes(node.ByteSize())
        self._nodes.append(node)
        return outputs

    def map_rows(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function to one row at a time, so that its memory does not grow with a batch."""
        outer, self._nodes = self._nodes, []
        result = function(row := Tensor(self, next(self._names), x.width))
        ends = [
            [helper.make_tensor_value_info(tensor.name, DOUBLE, [1, tensor.width])]
            for tensor in (row, result)
        ]
        body, self._nodes = helper.make_graph(self._nodes, "row", ends[0], ends[1]), outer
        results = x.reshape(0, 1, x.width).apply("Scan", body=body, num_scan_inputs=1)
        return results.reshape(0, result.width)

    def _count_bytes(self, size: int) -> None:
        self._size += size
        if self._size > 0.99 * onnx.checker.MAXIMUM_PROTOBUF:
            raise UserError(
                "The model is over the 2 GB that an ONNX file can hold.",
                "Train a smaller one, such as with fewer trees or a larger min_leaf.",
            )

    def make_model(self, name: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
        constants = list(self._constants.values())
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="mlcli",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        return model
