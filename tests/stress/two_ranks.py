"""Under torchrun: DDP averages the gradients of a texture that each rank sees from its own side."""

import os

import torch
import torch.distributed as dist

from any3d import mesh


class Sampler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.tex = torch.nn.Parameter(torch.zeros(1, 1, 2, 3))

    def forward(self, uv):
        return mesh.texture(self.tex, uv).sum()


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Sampler())
model(torch.tensor([[[[0.25 + 0.5 * dist.get_rank(), 0.5]]]])).backward()
assert (model.module.tex.grad == 0.5).all()
dist.destroy_process_group()
os._exit(0)  # gloo's threads can outlive the group, and abort the process if they finish while Python shuts down
