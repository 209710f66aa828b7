"""For each library whose working original is left alone, a function of its name that says whether it works.

Each is called in a process of its own, in which any3d serves nothing. A crash counts as no.
"""

import pkgutil

import torch

_DEVICE, _DTYPE = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)


def _attends(function: str) -> bool:
    q = torch.randn(2, 130, 4, 64)
    heads = q.transpose(1, 2)
    want = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)
    got = pkgutil.resolve_name(function)(*[q.to(_DEVICE, _DTYPE)] * 3)
    return torch.allclose(got.float().cpu(), want, atol=2e-2)


def flash_attn() -> bool:
    return _attends("flash_attn:flash_attn_func")


def xformers() -> bool:
    return _attends("xformers.ops:memory_efficient_attention")


def pytorch3d() -> bool:
    meshes = pkgutil.resolve_name("pytorch3d.structures:Meshes")
    rasterize = pkgutil.resolve_name("pytorch3d.renderer.mesh:rasterize_meshes")
    half = meshes(torch.tensor([[[0.0, -9, 2], [0, 9, 2], [9, 0, 2]]]), torch.tensor([[[0, 1, 2]]])).to(_DEVICE)
    depth = rasterize(half, 128, faces_per_pixel=1)[1][0, ..., 0].cpu()
    return torch.allclose(depth, torch.tensor([2.0] * 64 + [-1.0] * 64))


def natten() -> bool:
    q = torch.randn(1, 5, 5, 2, 64)
    heads = q.flatten(1, 2).transpose(1, 2)
    want = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).view(q.shape)
    big = q.repeat(1, 2, 2, 1, 1).to(_DEVICE, _DTYPE)  # each window holds every token of `q` once
    got = pkgutil.resolve_name("natten.functional:na2d")(big, big, big, 5)
    return torch.allclose(got[:, :5, :5].float().cpu(), want, atol=2e-2)


def torch_cluster() -> bool:
    line = torch.tensor([[0.0], [1], [5], [9]], device=_DEVICE)
    return pkgutil.resolve_name("torch_cluster:fps")(line, ratio=0.75, random_start=False).tolist() == [0, 3, 2]


def torch_scatter() -> bool:
    values, groups = torch.tensor([1.0, 5, 3], device=_DEVICE), torch.tensor([0, 0, 1], device=_DEVICE)
    return pkgutil.resolve_name("torch_scatter:scatter_max")(values, groups)[1].tolist() == [1, 2]
