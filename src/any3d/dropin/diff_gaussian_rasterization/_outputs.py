"""The forks share one call and return different numbers of values. Only the caller's unpacking tells which it wants."""

import opcode
import sys
from collections.abc import Iterator
from typing import Any

_ADVICE = {
    2: "unset ANY3D_DGR",
    3: "set ANY3D_DGR=splatam for SplaTAM's fork, whose third is a median depth",
    4: "set ANY3D_DGR=depth",
}


class Outputs(tuple[Any, ...]):
    """Unpacking it into the wrong number of names says what to set."""

    def __iter__(self) -> Iterator[Any]:
        caller = sys._getframe(1)
        operation, wanted = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        if operation == opcode.opmap["UNPACK_SEQUENCE"] and wanted != len(self):
            return iter(self.fitted_to(wanted))
        return super().__iter__()

    def fitted_to(self, wanted: int) -> tuple[Any, ...]:
        advice = _ADVICE.get(wanted, "any3d serves no fork with so many")
        raise ValueError(
            f"GaussianRasterizer: the program unpacks {wanted} outputs, and this flavour has {len(self)}; {advice}"
        )


class GuessedOutputs(Outputs):
    """For settings without `debug`. SplaTAM's fork has those, but so had Inria's first release, which returns two."""

    def fitted_to(self, wanted: int) -> tuple[Any, ...]:
        return self[:2] if wanted == 2 else super().fitted_to(wanted)
