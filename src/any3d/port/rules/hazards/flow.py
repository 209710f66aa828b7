"""One pass through a function, in the order it runs, that tracks which threads may be at each statement."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tree_sitter import Node

from any3d.port.conditions import is_compiled_for_rocm
from any3d.port.rules.hazards.definitions import Definition, last_name
from any3d.port.rules.hazards.spread import Spread
from any3d.port.syntax import SourceFile, walk

_MOST_PASSES = 3  # of a loop, for a difference to travel from variable to variable


class Program(Protocol):
    """What lies outside the function, and what is to be told about it."""

    def use(self, flow: "Flow", name: Node, arguments: list[Spread]) -> Spread: ...
    def branch(self, flow: "Flow", condition: Spread, node: Node) -> None: ...
    def is_whole_warps(self, file: SourceFile, sign: str, operand: Node) -> bool: ...


class Guard(NamedTuple):
    """A condition that the threads here have met."""

    spread: Spread
    node: Node


@dataclass
class State:
    variables: dict[str, Spread] = field(default_factory=dict)
    jumps: set[Node] = field(default_factory=set)
    """Each return, break or continue that only some threads may have taken on the way here."""
    has_returned: bool = False

    def copy(self) -> "State":
        return State(dict(self.variables), set(self.jumps), self.has_returned)

    def joined(self, other: "State", is_uniform: bool) -> "State":
        """Where the whole block has returned, what some threads did before no longer matters."""
        live = [state for state in (self, other) if not state.has_returned] or [self, other]
        names = {name for state in live for name in state.variables}
        variables = {name: max(state.variables.get(name, Spread.NONE) for state in live) for name in names}
        jumps = {jump for state in (live if is_uniform else (self, other)) for jump in state.jumps}
        return State(variables, jumps, self.has_returned and other.has_returned)


class Flow:
    """Memory is taken to read the same for threads that give the same address."""

    def __init__(self, program: Program, function: Definition, arguments: tuple[Spread, ...]) -> None:
        self.program, self.file = program, function.file
        self.state, self.guards, self.result = State(), list[Guard](), Spread.NONE
        self._arrays: set[str] = set()
        for parameter, spread in zip(function.parameters, arguments + (Spread.NONE,) * 256, strict=False):
            if name := last_name(parameter):
                self.state.variables[self.file.text(name)] = spread
        self.visit(function.node.child_by_field_name("body"))

    @property
    def control(self) -> Spread:
        return max((guard.spread for guard in self.guards), default=Spread.NONE)

    def visit(self, node: Node | None) -> Spread:
        if node is None or not (node.type.startswith("preproc_") or is_compiled_for_rocm(self.file, node.start_byte)):
            return Spread.NONE
        return _VISITORS.get(node.type, Flow._children)(self, node) or Spread.NONE

    def _children(self, node: Node) -> Spread:
        return max([self.visit(child) for child in node.named_children], default=Spread.NONE)

    def _field(self, node: Node, name: str) -> Spread:
        return self.visit(node.child_by_field_name(name))

    def _nothing(self, node: Node) -> None:
        """For what does not run here, or is not evaluated."""

    def _identifier(self, node: Node) -> Spread:
        known = self.state.variables.get(self.file.text(node))
        return self.program.use(self, node, []) if known is None else known

    def _member(self, node: Node) -> Spread:
        is_row = self.file.text(node) in ("threadIdx.y", "threadIdx.z")
        return Spread.WARPS if is_row else self._field(node, "argument")

    def _binary(self, node: Node) -> Spread:
        spread, sign = self._children(node), node.child_by_field_name("operator")
        if spread == Spread.LANES and sign and self.program.is_whole_warps(self.file, sign.type, node.children[-1]):
            return Spread.WARPS
        return spread

    def _call(self, node: Node) -> Spread:
        callee, arguments = node.children[0], node.children[-1].named_children
        owner = Spread.NONE if callee.type == "identifier" else self.visit(callee.child_by_field_name("argument"))
        spreads = [self.visit(argument) for argument in arguments if argument.type != "comment"]
        name = last_name(callee)
        return max(owner, self.program.use(self, name, spreads)) if name else max([owner, *spreads])

    def _assembly(self, node: Node) -> None:
        text = self.file.text(node)
        spread = Spread.LANES if "%lane" in text or "%tid" in text else self._field(node, "input_operands")
        for operand in walk(node):
            if operand.type == "gnu_asm_output_operand":
                self._store(operand.named_children[-1], spread)

    def _declaration(self, node: Node) -> None:
        is_private = not any(self.file.text(child) in ("__shared__", "static") for child in node.children)
        for declarator in node.children_by_field_name("declarator"):
            spread, name = self._field(declarator, "value"), self.file.text(last_name(declarator) or declarator)
            self.state.variables.pop(name, None)
            if is_private:
                self.state.variables[name] = spread
            is_array = any(each.type == "array_declarator" for each in (declarator, *declarator.children[:1]))
            (self._arrays.add if is_array else self._arrays.discard)(name)

    def _assignment(self, node: Node) -> Spread:
        target, spread = node.children[0], self._field(node, "right")
        is_whole = target.type == "identifier" and node.children[1].type == "="
        return self._store(target, spread if is_whole else max(spread, self.visit(target)))

    def _update(self, node: Node) -> Spread:
        return self._store(node.named_children[0], self._children(node))

    def _store(self, target: Node, spread: Spread) -> Spread:
        """A store through a pointer changes no variable."""
        is_indexed = False
        while target.type == "subscript_expression" or (target.type == "field_expression" and _has_dot(target)):
            is_indexed, target = target.type == "subscript_expression", target.children[0]
        name = self.file.text(target)
        if name in self.state.variables and (name in self._arrays or not is_indexed):
            self.state.variables[name] = max(spread, self.control)
        return spread

    def _block(self, node: Node) -> None:
        before = dict(self.state.variables)
        self._children(node)
        self._end_scope(node, before)

    def _end_scope(self, node: Node, before: dict[str, Spread]) -> None:
        for name in _declared(self.file, node):
            self.state.variables.pop(name, None)
            self.state.variables |= {name: before[name]} if name in before else {}

    def _branch(self, node: Node) -> Spread:
        condition = self._field(node, "condition")
        self.program.branch(self, condition, node)
        self.guards.append(Guard(condition, node))
        before = self.state.copy()
        taken = self._field(node, "consequence")
        after, self.state = self.state, before
        other = self._field(node, "alternative")
        self.guards.pop()
        self.state = after.joined(self.state, is_uniform=not condition)
        return max(condition, taken, other)

    def _switch(self, node: Node) -> None:
        self.guards.append(Guard(self._field(node, "condition"), node))
        before = self.state.copy()
        for case in node.children[-1].named_children:
            self.visit(case)
            self.state = before.joined(self.state, is_uniform=False)
        self.guards.pop()
        self._land(node, "break_statement")

    def _loop(self, node: Node) -> None:
        outer = dict(self.state.variables)
        self._field(node, "initializer")
        for _ in range(_MOST_PASSES):
            before = self.state.copy()
            self.guards.append(Guard(self._field(node, "condition"), node))
            self._field(node, "body")
            self._land(node, "continue_statement")
            self._field(node, "update")
            self.guards.pop()
            self.state = before.joined(self.state, is_uniform=False)
            if self.state == before:
                break
        self._land(node, "break_statement")
        self._end_scope(node, outer)

    def _land(self, node: Node, kind: str) -> None:
        """The threads that jumped within `node` come together again."""
        inside = range(*node.byte_range)
        self.state.jumps -= {jump for jump in self.state.jumps if jump.type == kind and jump.start_byte in inside}

    def _jump(self, node: Node) -> None:
        if node.type == "return_statement":
            self.result = max(self.result, self._children(node), self.control)
            self.state.has_returned = True
        if self.control:
            self.state.jumps.add(node)

    def _directive(self, node: Node) -> None:
        """Either side of an #if may be missing, so a return in one does not end the function."""
        before = self.state.copy()
        self._children(node)
        self.state = before.joined(self.state, is_uniform=False) if self.state.has_returned else self.state


def _has_dot(member: Node) -> bool:
    return member.children[1].type == "."


def _declared(file: SourceFile, block: Node) -> Iterator[str]:
    for node in block.named_children:
        for declarator in node.children_by_field_name("declarator") if node.type == "declaration" else ():
            yield file.text(last_name(declarator) or declarator)


_VISITORS: dict[str, Callable[[Flow, Node], Spread | None]] = {
    "identifier": Flow._identifier,
    "field_expression": Flow._member,
    "binary_expression": Flow._binary,
    "call_expression": Flow._call,
    "gnu_asm_expression": Flow._assembly,
    "declaration": Flow._declaration,
    "assignment_expression": Flow._assignment,
    "update_expression": Flow._update,
    "compound_statement": Flow._block,
    "switch_statement": Flow._switch,
    **dict.fromkeys(("if_statement", "conditional_expression"), Flow._branch),
    **dict.fromkeys(("for_statement", "for_range_loop", "while_statement", "do_statement"), Flow._loop),
    **dict.fromkeys(("return_statement", "break_statement", "continue_statement"), Flow._jump),
    **dict.fromkeys(("preproc_if", "preproc_ifdef"), Flow._directive),
    **dict.fromkeys(("lambda_expression", "sizeof_expression", "struct_specifier", "preproc_def"), Flow._nothing),
}
