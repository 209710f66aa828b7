"""Replay a call that was recorded from an original library, and compare.

A file holds `call` (JSON: op, options, differentiated inputs), the inputs `in.*`, the outputs `out.*`, the cotangents
`cot.*` and the gradients `grad.*`. The inputs are generated. The results come from nvdiffrast 0.4.0, gsplat 1.5.3,
spconv 2.3.8, three builds of diff_gaussian_rasterization, FlexGEMM, o-voxel, CuMesh, nvdiffrec_render, diso,
torchmcubes and custom_rasterizer, on NVIDIA GPUs.
"""

import json
from pathlib import Path

import numpy as np
import torch

from conformance import calls

RECORDINGS = sorted(Path(__file__).with_name("recorded").glob("*.npz"))

# op: (relative error of outputs, relative error of gradients)
TOLERANCE = {
    "rasterize": (1e-3, 2e-3),
    "peel": (1e-3, 2e-3),
    "interpolate": (1e-5, 1e-4),
    "texture": (1e-4, 1e-3),
    "antialias": (1e-4, 2e-3),
    "gsplat": (1e-3, 5e-3),
    "diff_gaussian": (1e-3, 5e-3),
    "surfel_inria": (2e-3, 1e-2),
    "surfel_gsplat": (2e-3, 1e-2),
    "unscented": (2e-3, 1e-2),
    "ssim": (1e-5, 1e-3),
    "sparse_net": (1e-4, 1e-4),
    "isosurface": (1e-3, 5e-3),
    "hunyuan": (1e-3, 0),
    "cubemap": (2e-3, 2e-3),
    "voxel_sample": (1e-5, 1e-4),
    "voxel_conv": (1e-4, 1e-4),
    "dual_grid": (1e-3, 0),
    "bvh": (1e-4, 0),
    "repair": (2e-3, 0),
}
SAME_TRIANGLE = 0.998
SAME_RADIUS = 0.99


def section(data, prefix, device):
    return {k[len(prefix) :]: torch.from_numpy(data[k]).to(device) for k in data.files if k.startswith(prefix)}


def run(op, options, inputs, wrt):
    inputs = {k: v.clone().requires_grad_(k in wrt) for k, v in inputs.items()}
    return inputs, getattr(calls, op)(inputs, options)


def gradients(inputs, outputs, cotangents, wrt):
    sum((outputs[k] * c).sum() for k, c in cotangents.items()).backward()
    return {k: torch.zeros_like(inputs[k]) if inputs[k].grad is None else inputs[k].grad for k in wrt}


def difference(name, got, want, tolerance):
    """What is wrong with `got`, or None."""
    got = got.detach().to(want.device)
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"{name}: {got.dtype}{list(got.shape)}, recorded {want.dtype}{list(want.shape)}"
    if not want.is_floating_point():
        wrong = (got != want).sum().item()
        allowed = (1 - SAME_RADIUS) * want.numel() if name == "radii" else 0
        return None if wrong <= allowed else f"{name}: {wrong} of {want.numel()} differ"
    error = ((got.double() - want.double()).norm() / want.double().norm().clamp_min(1e-12)).item()
    return None if error <= tolerance else f"{name}: relative error {error:.1e} > {tolerance:.0e}"


def replay(path, device):
    data = np.load(path)
    op, options, wrt = json.loads(str(data["call"]))
    want, cotangents = section(data, "out.", device), section(data, "cot.", device)
    inputs, got = run(op, options, section(data, "in.", device), wrt)
    faults = [f"{k}: missing" for k in want if k not in got]
    if faults:
        return faults
    forward, backward = TOLERANCE[op]
    compared = dict(got)
    if op in ("rasterize", "peel"):
        same = got["rast"][..., 3:] == want["rast"][..., 3:]
        if same.double().mean() < SAME_TRIANGLE:
            faults.append(f"triangle id: {same.double().mean():.3%} of pixels equal")
        compared = {k: torch.where(same, v, want[k]) for k, v in got.items()}
        compared["rast"], want["rast"] = compared["rast"][..., :3], want["rast"][..., :3]
    faults += [difference(k, compared[k], want[k], forward) for k in want]
    if wrt:
        grads = gradients(inputs, got, cotangents, wrt)
        faults += [difference("d" + k, grads[k], g, backward) for k, g in section(data, "grad.", device).items()]
    return [f for f in faults if f]
