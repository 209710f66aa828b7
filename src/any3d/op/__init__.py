"""How an op is declared. CONTRIBUTING.md walks through adding one.

    @op("covariance", quats=trained("*n 4"), scales=trained("*n 3"), returns={"covars": output("*n 6")})
    class Covariance(Op):
        def plan(self):
            count = self.n.numel()
            self.ahead = KERNELS.kernel("covariance_forward", self.device).bind(count, count=count)
            self.back = KERNELS.kernel("covariance_backward", self.device).bind(count, count=count)

        def forward(self, quats, scales, covars):
            self.ahead(quats, scales, covars)

        def backward(self, quats, scales, grad_covars: Tensor, grad_quats: Tensor, grad_scales: Tensor):
            self.back(quats, scales, grad_covars, grad_quats, grad_scales)

From that come `Covariance.call`, its checks, its cache of plans, its autograd node, `torch.ops.any3d.covariance` with
its fake, and its entry in `OPS`.
"""

from any3d.runtime import Program  # noqa: F401  (first, for its advice where PyTorch is missing)

# isort: split
from any3d.op.base import Op, Zeros
from any3d.op.declare import OPS, op, untraced
from any3d.op.specs import Input, any_floats, floats, indices, long_indices, output, trained

__all__ = [
    "OPS",
    "Input",
    "Op",
    "Zeros",
    "any_floats",
    "floats",
    "indices",
    "long_indices",
    "op",
    "output",
    "trained",
    "untraced",
]
