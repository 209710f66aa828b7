"""Times a splat engine from raw parameters, as a trainer holds them.

    python benchmarks/splat_step.py native    # or gsplat, or faster for Faster-GS
    any3d run benchmarks/splat_step.py gsplat

`step` is a whole iteration: the activations, the picture, 0.8 L1 + 0.2 (1 - SSIM), the backward pass and Adam. Every
engine has the fastest loss and optimiser that its users have. Autograd stays on the calling thread.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from workloads import median_ms, peak_megabytes, splat_scenes

import any3d
from any3d import image, splat


def with_fused_ssim(picture, target):
    """Both have their channels first."""
    from fused_ssim import fused_ssim

    return 0.8 * F.l1_loss(picture, target) + 0.2 * (1 - fused_ssim(picture[None], target[None]))


def native(raw, camera, degree, capacity=None):
    def draw():
        return splat.render_raw(raw, *camera, sh_degree=degree, capacity=capacity).images

    return draw, draw, image.photometric_loss, splat.Adam


def gsplat(raw, camera, degree):
    from gsplat import rasterization

    def draw():
        colors = torch.cat(raw[4:], 1) if degree else raw.first
        scene = raw.means, raw.quats, raw.log_scales.exp(), raw.logits.sigmoid(), colors
        return rasterization(*scene, *camera, sh_degree=degree, packed=False)[0][0].permute(2, 0, 1)

    return draw, draw, with_fused_ssim, lambda groups: torch.optim.Adam(groups, eps=1e-15, fused=True)


def faster(raw, camera, degree):
    import FasterGSCudaBackend.torch_bindings as library

    (view,), (lens,), width, height = camera
    pose = view, -view[:3, 3].contiguous(), view.new_zeros(3), (degree + 1) ** 2, width, height
    settings = library.RasterizerSettings(*pose, *lens[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), 0.01, 1e4, False)
    scene, nothing = (raw.means, raw.log_scales, raw.quats, raw.logits, raw.first, raw.further), torch.empty(0)
    return (
        lambda: library.rasterize(*scene, settings, True, False),
        lambda: library.diff_rasterize(*scene, nothing, settings),
        with_fused_ssim,
        lambda groups: library.FusedAdam(groups, lr=1e-9, eps=1e-15),
    )


def rows(engine, raw, camera, degree):
    infer, draw, loss, make_optimiser = engine(raw, camera, degree)
    trained, target = [each for each in raw if each.numel()], torch.rand(draw().shape, device=raw.means.device)
    optimiser = make_optimiser([{"params": [each], "lr": 1e-9} for each in trained])

    def step(draw=draw):
        for each, grad in zip(trained, torch.autograd.grad(loss(draw(), target), trained), strict=True):
            each.grad = grad.contiguous()  # as `backward` leaves it
        optimiser.step()
        optimiser.zero_grad()

    yield "render", torch.no_grad()(infer)
    yield "train", lambda: torch.autograd.grad(draw(), trained, target)
    yield "step", step
    if engine is native:
        room = 2 * int(splat.render_raw(raw, *camera, sh_degree=degree).overlaps)
        yield "captured_step", any3d.capture(lambda: step(native(raw, camera, degree, room)[1]))


if __name__ == "__main__":
    engines = {engine.__name__: engine for engine in (native, gsplat, faster)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", choices=engines)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--data", type=Path, help="a folder with bunny.obj")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.autograd.set_multithreading_enabled(False)
    for name, (means, quats, scales, opacities, sh), camera, degree in splat_scenes(args.device, args.data):
        logits = opacities.logit()[:, None] if args.engine == "faster" else opacities.logit()
        values = means, quats, scales.log(), logits, sh[:, :1], sh[:, 1:]
        raw = splat.RawGaussians(*(each.contiguous().requires_grad_() for each in values))
        for kind, call in rows(engines[args.engine], raw, camera, degree):
            figures = f"{median_ms(call, args.device):10.3f} ms{peak_megabytes(call, args.device):9.1f} MB"
            print(f"{name + '/' + kind:40}{figures}", flush=True)
