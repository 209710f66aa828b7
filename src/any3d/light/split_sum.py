"""How much light GGX reflects in all, which is the second factor of the split sum."""

from pathlib import Path

from torch import Tensor

from any3d.op import Op, floats, op, output
from any3d.runtime import Program

_KERNELS = Program(Path(__file__).with_suffix(".hip"))


def split_sum(cosines: Tensor, roughness: Tensor) -> Tensor:
    """[..., 2]: A and B, such that a surface with the specular colour F reflects F * A + B of a white sky.

    `cosines` [...] are between the normal and the eye. `roughness` [...] is the root of GGX's alpha. The model has
    Schlick's Fresnel term and height-correlated Smith masking. Each value is an integral, so make a table of them
    rather than call this for each pixel. It passes no gradient.
    """
    return SplitSum.call(cosines, roughness)


@op("split_sum", cosines=floats("*n"), roughness=floats("*n"), returns={"out": output("*n 2")})
class SplitSum(Op):
    def plan(self) -> None:
        count = self.n.numel()
        self.integrate = _KERNELS.kernel(self.name, self.device).bind(count, count=count)

    def forward(self, cosines: Tensor, roughness: Tensor, out: Tensor) -> None:
        self.integrate(cosines, roughness, out)
