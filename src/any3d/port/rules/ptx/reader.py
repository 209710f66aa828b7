"""One instruction, as the functions that translate it see it."""

from collections.abc import Container
from typing import NoReturn

from any3d.port.rules.ptx.program import Instruction, UnportableError
from any3d.port.rules.ptx.registers import Registers

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
INTEGER_TYPES = {
    f"{kind}{width}": f"unsigned {name}".removesuffix(" int") if kind != "s" else name.replace("char", "signed char")
    for kind in "sub"
    for width, name in _INTEGERS.items()
}
C_TYPES = INTEGER_TYPES | {"f32": "float", "f64": "double", "pred": "bool"}


def call(function: str, *arguments: str) -> str:
    """Of a function in include/ptx*.h."""
    return f"ptx::{function}({', '.join(arguments)})"


class Reader:
    """It keeps track of the suffixes and operands that were asked for, so that none can be ignored."""

    def __init__(self, instruction: Instruction, registers: Registers) -> None:
        self.opcode, self.operands, self.registers = instruction.opcode, instruction.operands, registers
        self._name, self.all_types = instruction.name, instruction.types
        self._unread_suffixes = [suffix for suffix in instruction.suffixes if suffix not in self.all_types]
        self._unread_operands = set(range(1, len(self.operands)))
        self.destination = self.operands[0] if self.operands else ""

    def refuse(self, why: str = "is a form that any3d does not know") -> NoReturn:
        raise UnportableError(f"`{self._name}` {why}")

    def types(self, *allowed: Container[str]) -> list[str]:
        """The instruction's types, of which each must be among those allowed in its place."""
        if len(allowed) != len(self.all_types) or any(t not in a for t, a in zip(self.all_types, allowed, strict=True)):
            self.refuse()
        return self.all_types

    def option(self, *suffixes: str) -> str:
        """Whichever of the suffixes it has, or an empty string."""
        if found := next((suffix for suffix in self._unread_suffixes if suffix in suffixes), ""):
            self._unread_suffixes.remove(found)
        return found

    def choice(self, *suffixes: str) -> str:
        return self.option(*suffixes) or self.refuse()

    def text(self, place: int) -> str:
        if place >= len(self.operands):
            self.refuse("has too few operands")
        self._unread_operands.discard(place)
        return self.operands[place]

    def source(self, place: int, type_: str) -> str:
        return self.registers.read(self.text(place), type_)

    def sources(self, *types: str) -> list[str]:
        return [self.source(place, type_) for place, type_ in enumerate(types, 1)]

    def check_all_read(self) -> None:
        if self._unread_suffixes:
            self.refuse(f"has the suffix .{self._unread_suffixes[0]}, which is not translated")
        if self._unread_operands:
            self.refuse("has more operands than the form that is translated")
