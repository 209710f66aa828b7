"""A chain of registered ops on inputs of fixed shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from any3d.custom.op import Op, Spec, find_op
from any3d.op.arguments import integer


@dataclass(frozen=True, eq=False)
class Value:
    """Stands for a tensor in a `Graph`."""

    graph: "Graph"


class Node(NamedTuple):
    op: str
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    outputs: tuple[Value, ...]

    def inputs_for(self, op: Op) -> list[Any]:
        """In the op's own order. It is checked anew each time, since the op may have been registered again."""
        names = [parameter.name for parameter in op.inputs]
        given = dict(zip(names, self.arguments, strict=False)) | self.named
        complete = given.keys() >= {*names[: len(names) - op.optional]} and given.keys() <= {*names}
        if not complete or len(given) != len(self.arguments) + len(self.named):
            got = ", ".join([f"{len(self.arguments)} by position", *self.named])
            raise TypeError(f"{op.name} takes {', '.join(names)}, got {got}")
        if len(self.outputs) != len(op.outputs):
            raise TypeError(f"{op.name} now has {len(op.outputs)} outputs, and had {len(self.outputs)} in this graph")
        for parameter in (parameter for parameter in op.inputs if parameter.name in given):
            value = given[parameter.name]
            if not parameter.dtypes:
                parameter.check(op.name, value, torch.device("cpu"))
            elif not isinstance(value, Value) or value.graph is not self.outputs[0].graph:
                raise TypeError(
                    f"{op.name}: {parameter.name} must be a value of this graph, got {type(value).__name__}"
                )
        return [given.get(name) for name in names]


class Graph:
    """Declare inputs, chain ops, set the outputs, and hand it to `Session.compile`."""

    def __init__(self) -> None:
        self.inputs: dict[str, tuple[Value, Spec]] = {}
        self.nodes: list[Node] = []
        self.outputs: tuple[Value, ...] = ()

    def input(self, name: str, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Value:
        if name in self.inputs:
            raise ValueError(f"Graph.input: there is an input {name!r} already")
        if not isinstance(shape, Sequence) or not isinstance(dtype, torch.dtype):
            raise TypeError(
                f"Graph.input: {name} needs a sequence of sizes and a torch.dtype, got {shape!r} and {dtype!r}"
            )
        sizes = torch.Size(integer("Graph.input", f"each size of {name}", size) for size in shape)
        if min(sizes, default=0) < 0:
            raise ValueError(f"Graph.input: the sizes of {name} must be at least 0, got {list(sizes)}")
        self.inputs[name] = Value(self), Spec(sizes, dtype)
        return self.inputs[name][0]

    def custom_op(self, op: str | Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        """Add a call of a registered op, given by its name or itself. Returns a value, or a tuple of them."""
        found = find_op(op if isinstance(op, str) else getattr(op, "__name__", repr(op)))
        node = Node(found.name, arguments, named, tuple(Value(self) for _ in found.outputs))
        node.inputs_for(found)
        self.nodes.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def set_outputs(self, *values: Value) -> None:
        if not values or not all(isinstance(value, Value) and value.graph is self for value in values):
            raise TypeError(
                "Graph.set_outputs takes one or more of this graph's inputs and results, as separate arguments"
            )
        self.outputs = values
