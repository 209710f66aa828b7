"""What each operand of an instruction is called in C++."""

import re
from collections.abc import Sequence

from any3d.port.rules.ptx.program import Brace, Declaration, UnportableError, quoted
from any3d.port.rules.ptx.statements import Operand

_LANE_REGISTERS = {"%laneid": "any3d_port::lane_id()"} | {
    f"%lanemask_{relation}": f"any3d_port::lanemask_{relation}()" for relation in ("lt", "le", "gt", "ge", "eq")
}
_PLACES = "%warpid", "%nwarpid", "%smid", "%nsmid"


class Registers:
    """The operands of an asm statement are any3d_0, any3d_1 and so on, and its own registers come after them."""

    def __init__(self, operands: Sequence[Operand]) -> None:
        self._operands = operands
        self._scopes: list[list[tuple[int, Declaration]]] = [[]]
        self._declared = 0
        self._temporaries: dict[object, str] = {}
        self.set = {variable(i) for i, operand in enumerate(operands) if not operand.constraint.startswith("=")}
        """Those that have a value so far."""
        self.uses_lanes = False

    @property
    def temporaries(self) -> list[str]:
        return list(self._temporaries.values())

    def temporary(self, key: object) -> str:
        return self._temporaries.setdefault(key, variable(len(self._operands) + len(self._temporaries)))

    def declare(self, item: Declaration | Brace) -> None:
        if isinstance(item, Declaration):
            self._declared += 1
            self._scopes[-1].append((self._declared, item))
        elif item.opens:
            self._scopes.append([])
        elif len(self._scopes) > 1:
            self._scopes.pop()
        else:
            raise UnportableError("it closes a brace that another asm statement opened")

    def check_closed(self) -> None:
        if len(self._scopes) > 1:
            raise UnportableError("it opens a brace that another asm statement closes")

    def read(self, text: str, type_: str) -> str:
        if text.startswith("!") and type_ == "pred":
            return f"ptx::cnot<bool>({self.read(text[1:], type_)})"
        if text in _LANE_REGISTERS:
            self.uses_lanes = True
            return _LANE_REGISTERS[text]
        if re.match(r"-?[\d.]|WARP_SZ$", text):
            return _immediate(text, type_)
        if (name := self._variable(text)) not in self.set:
            raise UnportableError(f"it reads {quoted(text)} before anything is written to it")
        if "f" in type_ and text.startswith("#") and is_constant(self._operands[int(text[1:])]):
            raise UnportableError(f"{quoted(text)} is an integer constant in an instruction on floats")
        return name

    def write(self, text: str) -> str:
        name = self._variable(text)
        if text.startswith("#") and not is_output(self._operands[int(text[1:])]):
            raise UnportableError(f"it writes to {quoted(text)}, which is declared as an input")
        self.set.add(name)
        return name

    def _variable(self, text: str) -> str:
        if re.fullmatch(r"#\d+", text) and int(text[1:]) < len(self._operands):
            return variable(int(text[1:]))
        for number, declaration in (entry for scope in reversed(self._scopes) for entry in scope):
            if _declares(declaration, text):
                return self.temporary((number, text))
        if text in _PLACES:
            raise UnportableError(f"{text} tells where on an NVIDIA chip the warp runs, which means nothing on AMD's")
        raise UnportableError(f"{quoted(text)} is not an operand, a lane register, a number or a register of its own")


def variable(number: int) -> str:
    return f"any3d_{number}"


def is_output(operand: Operand) -> bool:
    return operand.constraint.startswith(("=", "+"))


def is_constant(operand: Operand) -> bool:
    return operand.constraint in ("n", "i")


def _declares(declaration: Declaration, text: str) -> bool:
    if declaration.copies is None:
        return text == declaration.name
    match = re.fullmatch(rf"{re.escape(declaration.name)}(0|[1-9]\d*)", text)
    return match is not None and int(match[1]) < declaration.copies


def _immediate(text: str, type_: str) -> str:
    if re.fullmatch(r"0[fF][\da-fA-F]{8}" if "32" in type_ else r"0[dD][\da-fA-F]{16}", text):
        return f"0x{text[2:]}u"
    if type_ in ("f32", "f64") and re.fullmatch(r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", text):
        return f"float({text})" if type_ == "f32" else text  # PTX too rounds to a double first
    match = re.fullmatch(r"(-?)(0[xX][\da-fA-F]+|0[bB][01]+|(0[0-7]*)|[1-9]\d*)U?", "32" if text == "WARP_SZ" else text)
    if not match or "f" in type_:
        raise UnportableError(f"{quoted(text)} is not a plain constant of type .{type_}")
    value = int(match[1] + match[2], 8 if match[3] else 0)
    if type_ == "pred":
        return str(int(value != 0))
    return str(value) if abs(value) < 1 << 15 else f"{value % (1 << 64):#x}u"
