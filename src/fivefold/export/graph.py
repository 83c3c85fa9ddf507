"""A small builder of ONNX graphs.

NumPy arithmetic on a `Tensor` adds nodes, so a converter reads like the runtime code that it
mirrors. Identical nodes and constants are added only once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from fivefold.arrays import Array
from fivefold.errors import import_optional

onnx = import_optional("onnx", "onnx")

TensorAndShapeByOutputName: TypeAlias = dict[str, tuple["Tensor", Sequence[Any]]]

ONNX_ML_DOMAIN = "ai.onnx.ml"
ONNX_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_OPSET_VERSIONS = {"": 21, ONNX_ML_DOMAIN: 5}
_ARITHMETIC_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.remainder: "Mod",  # whole numbers only
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.maximum: "Max",
    np.minimum: "Min",
    np.floor: "Floor",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
}
_COMPARISON_OPERATORS = {
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
    np.isnan: "IsNaN",
}


def _onnx_dtype(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _array_to_proto(value: Any) -> Any:
    return onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


@dataclass(eq=False)
class Graph:
    """An ONNX graph under construction."""

    name_generator: Iterator[str]  # yields a new name for each intermediate value
    inputs: list[Any] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    names_by_digest: dict[bytes, str] = field(default_factory=dict)

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[Any]) -> "Tensor":
        self.inputs.append(onnx.helper.make_tensor_value_info(name, _onnx_dtype(dtype), shape))
        return Tensor(self, name, np.dtype(dtype))

    def _add_deduplicated(self, proto: Any, store: list[Any]) -> str:
        """Adds `proto` to `store` unless an identical one was added before, and returns the name of
        its value."""
        key = sha256(proto.SerializeToString()).digest()
        if key not in self.names_by_digest:
            self.names_by_digest[key] = next(self.name_generator)
            store.append(proto)
        return self.names_by_digest[key]

    def add_constant(self, value: Any, dtype: DTypeLike | None = None) -> "Tensor":
        array = np.asarray(value, dtype)
        proto = _array_to_proto(array)
        proto.name = self._add_deduplicated(proto, self.constants)
        return Tensor(self, proto.name, array.dtype)

    def add_node(
        self, operator: str, inputs: Sequence["Tensor"], dtype: DTypeLike, **attributes: Any
    ) -> "Tensor":
        attributes = {name: _array_to_proto(value) for name, value in attributes.items()}
        proto = onnx.helper.make_node(operator, [x.name for x in inputs], [], **attributes)
        proto.output.append(self._add_deduplicated(proto, self.nodes))
        return Tensor(self, proto.output[0], np.dtype(dtype))

    def to_graph_proto(self, outputs: TensorAndShapeByOutputName) -> Any:
        """Returns the finished graph as an ONNX GraphProto."""
        helper = onnx.helper
        ends = [helper.make_node("Identity", [x.name], [name]) for name, (x, _) in outputs.items()]
        described = [
            helper.make_tensor_value_info(name, _onnx_dtype(x.dtype), shape)
            for name, (x, shape) in outputs.items()
        ]
        return helper.make_graph(
            self.nodes + ends, "fivefold", self.inputs, described, self.constants
        )

    def to_model_proto(self, outputs: TensorAndShapeByOutputName, **about: Any) -> Any:
        """Returns the graph as an ONNX ModelProto, in the oldest version of the format that has the
        operators."""
        opsets = [onnx.helper.make_opsetid(*opset) for opset in _OPSET_VERSIONS.items()]
        version = onnx.helper.find_min_ir_version_for(opsets)
        if any(node.domain == ONNX_RUNTIME_DOMAIN for node in self.nodes):
            opsets.append(onnx.helper.make_opsetid(ONNX_RUNTIME_DOMAIN, 1))
        return onnx.helper.make_model(
            self.to_graph_proto(outputs), opset_imports=opsets, ir_version=version, **about
        )


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    """A symbolic value in an ONNX graph, usually [rows, columns]. A NumPy array that is combined
    with a tensor is cast to the tensor's dtype."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> "Tensor":
        if ufunc is np.cos:  # older versions of ONNX Runtime have no Cos in float64
            return self.__array_ufunc__(np.sin, method, self + np.pi / 2)
        operator, dtype = (
            (_COMPARISON_OPERATORS[ufunc], bool)
            if ufunc in _COMPARISON_OPERATORS
            else (_ARITHMETIC_OPERATORS[ufunc], self.dtype)
        )
        return self.graph.add_node(operator, [self.cast_operand(x) for x in operands], dtype)

    def cast_operand(self, other: Any) -> "Tensor":
        """Returns `other` as a tensor of this tensor's dtype. A float32 array is stored as float32,
        and cast inside the graph."""
        if isinstance(other, Tensor):
            return other.astype(self.dtype)
        narrow = getattr(other, "dtype", None) == np.float32
        return self.graph.add_constant(other, None if narrow else self.dtype).astype(self.dtype)

    def apply(
        self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        """Applies any ONNX operator to this tensor and `others`, which are tensors or integer
        constants such as positions, axes and sizes."""
        rest = [
            x if isinstance(x, Tensor) else self.graph.add_constant(x, np.int64) for x in others
        ]
        return self.graph.add_node(operator, [self, *rest], dtype or self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return (
            self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=_onnx_dtype(dtype))
        )

    def take_columns(self, positions: Any) -> "Tensor":
        return self.apply("Gather", positions, axis=1)

    def flatten_each_row(self) -> "Tensor":
        """Reshapes [rows, ...] to [rows, columns]."""
        return self.apply("Flatten", axis=1)

    def expand_dims(self, axis: int) -> "Tensor":
        return self.apply("Unsqueeze", [axis])

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def min_per_row(self) -> "Tensor":
        """Returns the minimum of each row, [rows, 1]."""
        return self.apply("ReduceMin", [1])

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Clips the values. Unlike ONNX's Clip operator, this takes bounds for each column and
        always keeps NaN."""
        return where(self < low, low, where(self > high, high, self))

    def strip_spaces(self) -> "Tensor":
        """Strips the spaces from both ends of each string, [n]. At least one string must hold more
        than spaces."""
        graph = self.graph
        names = [next(graph.name_generator), next(graph.name_generator)]
        graph.nodes.append(onnx.helper.make_node("StringSplit", [self.name], names, maxsplit=0))
        return Tensor(graph, names[0], self.dtype).apply("Reshape", [-1])

    def k_smallest_per_row(self, count: "Tensor") -> tuple["Tensor", "Tensor"]:
        """Returns the `count` smallest values of each row, in increasing order, and their
        positions."""
        graph = self.graph
        names = [next(graph.name_generator), next(graph.name_generator)]
        graph.nodes.append(onnx.helper.make_node("TopK", [self.name, count.name], names, largest=0))
        return Tensor(graph, names[0], self.dtype), Tensor(graph, names[1], np.dtype(np.int64))


def where(condition: Tensor, yes: Any, no: Any) -> Tensor:
    typed = yes if isinstance(yes, Tensor) else no
    return condition.apply(
        "Where", typed.cast_operand(yes), typed.cast_operand(no), dtype=typed.dtype
    )


def take(table: Array, index: Tensor) -> Tensor:
    """Returns table[index]."""
    return index.graph.add_constant(table).apply("Gather", index)


def hstack(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def repeat_for_each_row(x: Tensor, row: Array) -> Tensor:
    """Returns `row` repeated once for each row of x."""
    count = x.apply("Shape", dtype=np.int64, end=1)
    shape = count.apply("Concat", [len(row)], axis=0)
    return x.graph.add_constant(row).apply("Expand", shape)


def map_in_batches(
    function: Callable[[Tensor], Tensor], x: Tensor, width: int, rows: int
) -> Tensor:
    """Applies `function` to x, [n, width], in batches of `rows` rows, so that memory does not grow
    with n."""
    body = Graph(x.graph.name_generator)
    answer = function(body.add_input(next(body.name_generator), x.dtype, [None, width]))
    step = body.to_graph_proto({next(body.name_generator): (answer, [None, None])})
    padded = x.apply("Pad", [0, 0, 1, 0])  # a dummy row, as ONNX cannot concatenate zero batches
    answers = padded.apply("SplitToSequence", rows).apply("SequenceMap", body=step)
    joined = answers.apply("ConcatFromSequence", dtype=answer.dtype, axis=0)
    return joined.apply("Slice", [0], [-1], [0])
