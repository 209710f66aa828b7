"""Run on two CPU ranks by test_gsplat.py."""

import os

import gsplat
import torch
import torch.distributed as dist

from any3d.checking import relative_error
from any3d.splat.twins.scene import SIZE, random_scene

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
scene, cotangent = random_scene(100, 3), torch.randn(3, *SIZE[::-1], 4)
cameras = [slice(0, 1), slice(1, 3)][rank]

for split, packed in [(37, False), (37, True), (0, False)]:
    shard = [slice(0, split), slice(split, 100)][rank]
    parts = [shard] * 5 + [cameras] * 2
    options = {"sh_degree": 2, "packed": packed, "render_mode": "RGB+D"}
    whole = [value.clone().requires_grad_() for value in scene]
    want, _, _ = gsplat.rasterization(*whole, *SIZE, **options)
    want.backward(cotangent)

    own = [value[part].clone().requires_grad_() for value, part in zip(scene, parts, strict=True)]
    got, _, meta = gsplat.rasterization(*own, *SIZE, distributed=True, **options)
    meta["means2d"].retain_grad()
    got.backward(cotangent[cameras])

    assert torch.equal(got, want[cameras]) and meta["n_cameras"] == len(got) == len(meta["isect_offsets"])
    assert meta["means2d"].grad.shape == meta["radii"].shape
    for mine, theirs, part in zip(own[:6], whole, parts, strict=False):
        assert relative_error(mine.grad, theirs.grad[part]) < 1e-3  # see SPLAT_GRADIENT_NOISE in scenes.py
    print(f"rank {rank} agrees", flush=True)
dist.destroy_process_group()
os._exit(0)  # gloo's threads can outlive the group, and abort the process if they finish while Python shuts down
