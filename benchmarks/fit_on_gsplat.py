"""The fit of examples/fit_splats.py, with its arguments, on gsplat, fused_ssim and PyTorch's Adam.

python benchmarks/fit_on_gsplat.py    # the originals
any3d run benchmarks/fit_on_gsplat.py
"""

import runpy
from pathlib import Path

import torch
from fused_ssim import fused_ssim
from gsplat import rasterization

example = runpy.run_path(Path(__file__).parents[1] / "examples/fit_splats.py")


class OnGsplat(example["Trainer"]):
    def make_optimiser(self, groups, decay):
        optimiser = torch.optim.Adam(groups, eps=1e-15)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, decay)
        return optimiser

    def step(self, view):
        images, _, meta = rasterization(
            *self.gaussians.activated(), *view.camera(), sh_degree=example["DEGREE"], packed=False
        )
        meta["means2d"].retain_grad()
        similarity = fused_ssim(images.movedim(3, 1), view.picture.movedim(3, 1))
        (0.8 * (images - view.picture).abs().mean() + 0.2 * (1 - similarity)).backward()
        pulls = (meta["means2d"].grad[0] * images.new_tensor(view.camera()[2:]) / 2).norm(dim=1)
        radii = meta["radii"][0].amax(1)
        self.statistics.backward(torch.stack([pulls, radii > 0, radii], 1))
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.schedule.step()


if __name__ == "__main__":
    example["main"](OnGsplat)
