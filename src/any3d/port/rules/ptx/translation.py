"""A whole asm statement as C++, on one line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from any3d.port.rules.ptx.instructions import assignments
from any3d.port.rules.ptx.program import Instruction, UnportableError, parse
from any3d.port.rules.ptx.registers import Registers, is_constant, is_output, variable
from any3d.port.rules.ptx.statements import Operand, Statement

_VARIABLE = re.compile(r"\bany3d_\d+\b")
_SIMPLE = re.compile(r"\w+((\.|->)\w+|\[\w+\])*")  # it has no effects, and needs no parentheses
_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)")


class Translation(NamedTuple):
    code: str
    """An expression, or statements in braces."""
    uses_lanes: bool


def translate(statement: Statement, is_in_macro: bool) -> Translation:
    """Within a macro any name may stand for an expression with effects."""
    _check_constraints(statement.operands)
    registers = Registers(statement.operands)
    steps = [re.sub(r"\bptx::", "any3d_port::ptx::", step) for step in _steps(statement.template, registers)]
    for number in range(len(statement.operands)):
        if variable(number) not in registers.set:
            raise UnportableError(f"it never writes its output %{number}")
    operands = [operand._replace(expression=_enclosed(operand, is_in_macro)) for operand in statement.operands]
    if len(steps) == 1 and not statement.clobbers_memory and _can_be_direct(steps[0], operands):
        names = {variable(number): operand.expression for number, operand in enumerate(operands)}
        return Translation(_VARIABLE.sub(lambda match: names[match[0]], steps[0]), registers.uses_lanes)
    fence = ["any3d_port::ptx::clobber_memory()"] * statement.clobbers_memory
    block = [*_loads(operands, registers), *fence, *steps, *_stores(operands)]
    return Translation(f"{{ {' '.join(f'{step};' for step in block)} }}", registers.uses_lanes)


def _check_constraints(operands: Sequence[Operand]) -> None:
    for operand in operands:
        if not re.fullmatch(r"([=+]&?)?[rlhfd]|[ni]", operand.constraint):
            raise UnportableError(f'the constraint "{operand.constraint}" is not translated')
        if operand.constraint.startswith("+") and _EFFECT.search(operand.expression):
            raise UnportableError(f"nvcc evaluates the operand `{operand.expression}` twice, and other compilers once")


def _steps(template: str, registers: Registers) -> Iterator[str]:
    for item in parse(template):
        if not isinstance(item, Instruction):
            registers.declare(item)
            continue
        guard = item.guard and registers.read(item.guard, "pred")
        steps = _in_order(assignments(item, registers), registers)
        yield from [f"if ({guard}.bits) {', '.join(steps)}"] if guard and steps else steps
    registers.check_closed()


def _in_order(pairs: list[tuple[str, str]], registers: Registers) -> list[str]:
    """Results wait in temporaries if one would overwrite the source of another."""
    sources = {name for _, value in pairs[1:] for name in _VARIABLE.findall(value)}
    if any(name in sources for name, _ in pairs):
        waiting = [(name, registers.temporary(place), value) for place, (name, value) in enumerate(pairs)]
        pairs = [(held, value) for _, held, value in waiting] + [(name, held) for name, held, _ in waiting]
    return [f"{name} = {value}" for name, value in pairs]


def _enclosed(operand: Operand, is_in_macro: bool) -> str:
    text = operand.expression
    if is_constant(operand):
        return f"any3d_port::ptx::constant({text})"
    return text if _SIMPLE.fullmatch(text) and not is_in_macro else f"({text})"


def _can_be_direct(step: str, operands: Sequence[Operand]) -> bool:
    """Whether the operands can stand in the step itself, and each still be evaluated as if once."""
    uses = Counter(_VARIABLE.findall(step))
    counts = [uses.pop(variable(number), 0) for number in range(len(operands))]
    fit = (n == 1 or (n and _SIMPLE.fullmatch(o.expression)) for n, o in zip(counts, operands, strict=True))
    return all(fit) and not uses and not step.startswith("if")


def _loads(operands: Sequence[Operand], registers: Registers) -> Iterator[str]:
    """Every input is read, and every output located, before any output changes."""
    values = dict.fromkeys([*map(variable, range(len(operands))), *registers.temporaries], "")
    for number, operand in enumerate(operands):
        if is_output(operand) and _place(number, operands) != operand.expression:
            yield f"auto& {_place(number, operands)} = {operand.expression}"
        if not operand.constraint.startswith("="):
            values[variable(number)] = f" = {_place(number, operands) if is_output(operand) else operand.expression}"
    if values:
        yield f"any3d_port::ptx::Reg {', '.join(name + value for name, value in values.items())}"


def _stores(operands: Sequence[Operand]) -> Iterator[str]:
    outputs = (number for number, operand in enumerate(operands) if is_output(operand))
    return (f"{_place(number, operands)} = {variable(number)}" for number in outputs)


def _place(number: int, operands: Sequence[Operand]) -> str:
    """An output itself where no other can move it, since a reference cannot bind to a bit-field."""
    expression = operands[number].expression
    return expression if re.fullmatch(r"[\w.]+", expression) else f"any3d_out{number}"
