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
from fivefold.errors import require

onnx = require("onnx", "onnx")

Outputs: TypeAlias = dict[str, tuple["Tensor", Sequence[Any]]]  # name -> (value, shape)

ML = "ai.onnx.ml"
RUNTIME = "com.microsoft"  # ONNX Runtime's own operators
_OPSETS = {"": 21, ML: 5}
_ARITHMETIC = {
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
_TESTS = {
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
    np.isnan: "IsNaN",
}


def _type(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _proto(value: Any) -> Any:
    return onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


@dataclass(eq=False)
class Graph:
    """An ONNX graph under construction."""

    names: Iterator[str]  # yields a new name for each intermediate value
    inputs: list[Any] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)
    known: dict[bytes, str] = field(default_factory=dict)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Any]) -> "Tensor":
        self.inputs.append(onnx.helper.make_tensor_value_info(name, _type(dtype), shape))
        return Tensor(self, name, np.dtype(dtype))

    def _named(self, proto: Any, store: list[Any]) -> str:
        """Adds `proto` to `store` unless an identical one was added before, and returns the name of
        its value."""
        key = sha256(proto.SerializeToString()).digest()
        if key not in self.known:
            self.known[key] = next(self.names)
            store.append(proto)
        return self.known[key]

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> "Tensor":
        array = np.asarray(value, dtype)
        proto = _proto(array)
        proto.name = self._named(proto, self.constants)
        return Tensor(self, proto.name, array.dtype)

    def node(
        self, operator: str, inputs: Sequence["Tensor"], dtype: DTypeLike, **attributes: Any
    ) -> "Tensor":
        attributes = {name: _proto(value) for name, value in attributes.items()}
        proto = onnx.helper.make_node(operator, [x.name for x in inputs], [], **attributes)
        proto.output.append(self._named(proto, self.nodes))
        return Tensor(self, proto.output[0], np.dtype(dtype))

    def proto(self, outputs: Outputs) -> Any:
        """Returns the finished graph as an ONNX GraphProto."""
        helper = onnx.helper
        ends = [helper.make_node("Identity", [x.name], [name]) for name, (x, _) in outputs.items()]
        described = [
            helper.make_tensor_value_info(name, _type(x.dtype), shape)
            for name, (x, shape) in outputs.items()
        ]
        return helper.make_graph(
            self.nodes + ends, "fivefold", self.inputs, described, self.constants
        )

    def model(self, outputs: Outputs, **about: Any) -> Any:
        """Returns the graph as an ONNX ModelProto, in the oldest version of the format that has the
        operators."""
        opsets = [onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        version = onnx.helper.find_min_ir_version_for(opsets)
        if any(node.domain == RUNTIME for node in self.nodes):
            opsets.append(onnx.helper.make_opsetid(RUNTIME, 1))
        return onnx.helper.make_model(
            self.proto(outputs), opset_imports=opsets, ir_version=version, **about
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
            (_TESTS[ufunc], bool) if ufunc in _TESTS else (_ARITHMETIC[ufunc], self.dtype)
        )
        return self.graph.node(operator, [self.like(x) for x in operands], dtype)

    def like(self, other: Any) -> "Tensor":
        """Returns `other` as a tensor of this tensor's dtype. A float32 array is stored as float32,
        and cast inside the graph."""
        if isinstance(other, Tensor):
            return other.astype(self.dtype)
        narrow = getattr(other, "dtype", None) == np.float32
        return self.graph.constant(other, None if narrow else self.dtype).astype(self.dtype)

    def apply(
        self, operator: str, *others: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        """Applies any ONNX operator to this tensor and `others`, which are tensors or integer
        constants such as positions, axes and sizes."""
        rest = [x if isinstance(x, Tensor) else self.graph.constant(x, np.int64) for x in others]
        return self.graph.node(operator, [self, *rest], dtype or self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=_type(dtype))

    def columns(self, positions: Any) -> "Tensor":
        return self.apply("Gather", positions, axis=1)

    def flat(self) -> "Tensor":
        """Reshapes [rows, ...] to [rows, columns]."""
        return self.apply("Flatten", axis=1)

    def with_axis(self, axis: int) -> "Tensor":
        return self.apply("Unsqueeze", [axis])

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Tensor":
        return self.apply("ReduceSum", [axis], keepdims=int(keepdims))

    def min(self) -> "Tensor":
        """Returns the minimum of each row, [rows, 1]."""
        return self.apply("ReduceMin", [1])

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Clips the values. Unlike ONNX's Clip operator, this takes bounds for each column and
        always keeps NaN."""
        return where(self < low, low, where(self > high, high, self))

    def stripped(self) -> "Tensor":
        """Strips the spaces from both ends of each string, [n]. At least one string must hold more
        than spaces."""
        graph = self.graph
        names = [next(graph.names), next(graph.names)]
        graph.nodes.append(onnx.helper.make_node("StringSplit", [self.name], names, maxsplit=0))
        return Tensor(graph, names[0], self.dtype).apply("Reshape", [-1])

    def smallest(self, count: "Tensor") -> tuple["Tensor", "Tensor"]:
        """Returns the `count` smallest values of each row, in increasing order, and their
        positions."""
        graph = self.graph
        names = [next(graph.names), next(graph.names)]
        graph.nodes.append(onnx.helper.make_node("TopK", [self.name, count.name], names, largest=0))
        return Tensor(graph, names[0], self.dtype), Tensor(graph, names[1], np.dtype(np.int64))


def where(condition: Tensor, yes: Any, no: Any) -> Tensor:
    typed = yes if isinstance(yes, Tensor) else no
    return condition.apply("Where", typed.like(yes), typed.like(no), dtype=typed.dtype)


def take(table: Array, index: Tensor) -> Tensor:
    """Returns table[index]."""
    return index.graph.constant(table).apply("Gather", index)


def hstack(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def for_each_row(x: Tensor, row: Array) -> Tensor:
    """Returns `row` repeated once for each row of x."""
    count = x.apply("Shape", dtype=np.int64, end=1)
    shape = count.apply("Concat", [len(row)], axis=0)
    return x.graph.constant(row).apply("Expand", shape)


def in_blocks(function: Callable[[Tensor], Tensor], x: Tensor, width: int, rows: int) -> Tensor:
    """Applies `function` to x, [n, width], in batches of `rows` rows, so that memory does not grow
    with n."""
    body = Graph(x.graph.names)
    answer = function(body.input(next(body.names), x.dtype, [None, width]))
    step = body.proto({next(body.names): (answer, [None, None])})
    padded = x.apply("Pad", [0, 0, 1, 0])  # a dummy row, as ONNX cannot concatenate zero batches
    answers = padded.apply("SplitToSequence", rows).apply("SequenceMap", body=step)
    joined = answers.apply("ConcatFromSequence", dtype=answer.dtype, axis=0)
    return joined.apply("Slice", [0], [-1], [0])
