"""The parts of gsplat's interface that the recordings do not show."""

import ast
import inspect
import math
import subprocess
import sys
from pathlib import Path

import gsplat
import pytest
import torch
from gsplat.cuda import _torch_impl
from gsplat.relocation import compute_relocation

from any3d.checking import relative_error
from any3d.dropin.gsplat_parts import intersections, stages
from any3d.splat.twins.scene import SIZE, random_scene
from scenes import SPLAT_GRADIENT_NOISE


def scene(device, count=90, cameras=2):
    inputs = random_scene(count, cameras)
    inputs[4] = torch.rand(count, 3)
    return [value.to(device).requires_grad_(i < 5) for i, value in enumerate(inputs)]


@pytest.mark.parametrize("name", [*stages.__all__, "rasterization"])
def test_our_functions_have_gsplats_parameters(name):
    module = gsplat.rendering if name == "rasterization" else gsplat.cuda._wrapper
    (theirs,) = (
        node for node in ast.parse(Path(module.__file__).read_text()).body if getattr(node, "name", "") == name
    )
    ours = inspect.signature(getattr(gsplat, name)).parameters
    assert getattr(gsplat, name).__module__.startswith("any3d")
    assert list(ours) == [argument.arg for argument in theirs.args.args]
    defaults = [parameter.default for parameter in ours.values() if parameter.default is not parameter.empty]
    assert defaults == [eval(ast.unparse(node), vars(module)) for node in theirs.args.defaults]


@pytest.mark.parametrize("tile_size", [4, 16, 24])
@pytest.mark.parametrize("packed", [False, True])
def test_the_stages_and_the_lists_in_meta_give_the_fused_image(packed, tile_size, device):
    means, quats, scales, opacities, colors, viewmats, Ks = inputs = scene(device)
    backgrounds = torch.rand(2, 3, device=device)
    options = {"packed": packed, "backgrounds": backgrounds}
    fused, _, meta = gsplat.rasterization(*inputs, *SIZE, tile_size=tile_size, rasterize_mode="antialiased", **options)

    *ids, radii, means2d, depths, conics, compensations = gsplat.fully_fused_projection(
        means, None, quats, scales, viewmats, Ks, *SIZE, packed=packed, calc_compensations=True, opacities=opacities
    )
    chosen, grid = ids[2] if packed else torch.arange(90).expand(2, -1), (meta["tile_width"], meta["tile_height"])
    placing = {"n_images": 2, "image_ids": ids[1], "gaussian_ids": chosen} if packed else {}
    counts, keys, flat = gsplat.isect_tiles(means2d, radii, depths, tile_size, *grid, packed=packed, **placing)
    offsets, alphas = gsplat.isect_offset_encode(keys, 2, *grid), opacities[chosen] * compensations
    staged, _ = gsplat.rasterize_to_pixels(
        means2d, conics, colors[chosen], alphas, *SIZE, tile_size, offsets, flat, **options
    )

    want = {"radii": radii, "means2d": means2d, "depths": depths, "conics": conics, "opacities": alphas}
    want |= {"tiles_per_gauss": counts, "isect_ids": keys, "flatten_ids": flat, "isect_offsets": offsets}
    want |= dict(zip(["batch_ids", "camera_ids", "gaussian_ids"], ids or [None] * 3, strict=True))
    torch.testing.assert_close({key: meta[key] for key in want}, want)
    torch.testing.assert_close(staged, fused)
    grads = [torch.autograd.grad(image.square().sum(), inputs[:5]) for image in (staged, fused)]
    assert max(map(relative_error, *grads)) < SPLAT_GRADIENT_NOISE


def test_the_lists_are_those_of_gsplats_own_twin():
    means2d, radii, depths = torch.randn(2, 60, 2) * 40, torch.randint(30, (2, 60, 2)).int(), torch.rand(2, 60)
    got, want = (
        function(means2d, radii, depths, 16, 4, 3) for function in (gsplat.isect_tiles, _torch_impl._isect_tiles)
    )
    torch.testing.assert_close(got, want)
    assert torch.equal(gsplat.isect_offset_encode(got[1], 2, 4, 3), _torch_impl._isect_offset_encode(got[1], 2, 4, 3))


def test_meta_is_a_whole_dict_that_computes_its_lists_only_when_they_are_read(monkeypatch):
    calls, original = [], intersections.intersect
    monkeypatch.setattr(intersections, "intersect", lambda *arguments: calls.append(1) or original(*arguments))
    meta = gsplat.rasterization(*scene("cpu"), *SIZE)[2]
    assert isinstance(meta, dict) and "isect_ids" in meta and "other" not in meta and meta.get("other", 5) == 5
    assert meta.get("radii") is meta["radii"] and (meta["width"], meta["n_cameras"]) == (SIZE[0], 2) and not calls
    assert len({**meta}) == len(meta) == 19 and dict(meta)["flatten_ids"] is meta["flatten_ids"] and calls == [1]
    with pytest.raises(KeyError):
        meta["other"]


def test_trainers_get_the_same_gradients_of_means2d_packed_or_not(device):
    seen, inputs = {}, scene(device)
    for packed in (False, True):
        images, _, meta = gsplat.rasterization(*inputs, *SIZE, packed=packed, absgrad=True)
        meta["means2d"].retain_grad()
        images.square().sum().backward()
        rows = slice(None) if packed else (meta["radii"] > 0).all(-1)
        seen[packed] = meta["means2d"].grad[rows], meta["means2d"].absgrad[rows]
    assert max(map(relative_error, seen[True], seen[False])) < 1e-5
    grad, absgrad = seen[True]
    assert (absgrad >= grad.abs() * 0.999).all() and absgrad.sum() > 2 * grad.abs().sum() > 0


def test_sparse_gradients_list_only_the_visible_gaussians(device):
    inputs = scene(device)
    dense, sparse = (
        torch.autograd.grad(gsplat.rasterization(*inputs, *SIZE, sparse_grad=flag)[0].sum(), inputs[:3])
        for flag in (False, True)
    )
    visible = gsplat.rasterization(*inputs, *SIZE)[2]["gaussian_ids"].unique()
    assert len(visible) < 90 and all(torch.equal(grad.coalesce().indices()[0], visible) for grad in sparse)
    assert max(relative_error(a.to_dense(), b) for a, b in zip(sparse, dense, strict=True)) < SPLAT_GRADIENT_NOISE


def test_masked_tiles_and_forged_lists_give_the_background(device):
    with torch.no_grad():
        images, _, meta = gsplat.rasterization(*(inputs := scene(device)), *SIZE, packed=False)
    splats = meta["means2d"].requires_grad_(), meta["conics"], inputs[4].expand(2, -1, -1), meta["opacities"], *SIZE, 16
    offsets, flat = meta["isect_offsets"], meta["flatten_ids"]
    masks = torch.ones_like(offsets, dtype=torch.bool)
    masks[:, 1], images[:, 16:32] = False, 0
    torch.testing.assert_close(gsplat.rasterize_to_pixels(*splats, offsets, flat, masks=masks)[0], images)
    forged = gsplat.rasterize_to_pixels(
        *splats, torch.randint_like(offsets, -9999, 9999), flat + 180 - 999 * (flat % 2)
    )[0]
    assert not forged.any() and not torch.autograd.grad(forged.sum(), splats[0])[0].any()


def test_the_listed_contributions_blend_to_the_same_alpha(device):
    with torch.no_grad():
        _, alphas, meta = gsplat.rasterization(*scene(device, 300), *SIZE, packed=False, tile_size=4)
    splats, left = [meta[key] for key in ("means2d", "conics", "opacities")], torch.ones_like(alphas[..., 0])
    for batches in [(0, 1), (1, 10**9)]:
        lists = 4, meta["isect_offsets"], meta["flatten_ids"]
        gaussian, pixel, image = gsplat.rasterize_to_indices_in_range(*batches, left, *splats, *SIZE, *lists)
        mean, conic, opacity = (value[image, gaussian] for value in splats)
        dx, dy = mean[:, 0] - pixel % SIZE[0] - 0.5, mean[:, 1] - pixel // SIZE[0] - 0.5
        alpha = opacity * (-(conic[:, 0] * dx**2 + conic[:, 2] * dy**2) / 2 - conic[:, 1] * dx * dy).exp()
        assert len(alpha) > 1000
        left.view(-1).scatter_reduce_(0, image * math.prod(SIZE) + pixel, 1 - alpha.clamp_max(0.999), "prod")
    torch.testing.assert_close(
        1 - left, alphas[..., 0], rtol=0, atol=2e-3
    )  # a second range may resume a finished pixel


def test_the_listed_surfels_are_those_that_are_blended_far_from_the_origin(fast_device):
    """Each surfel ends, on an ellipse, where its alpha falls below 1/255. A pixel that gets none has no alpha."""
    width, count = 4096, 256
    angles = torch.rand(1, count, 1, 1) * math.tau
    centres = torch.stack([torch.arange(count) * 16.0, torch.zeros(count)], 1)[None] + 7 + 2 * torch.rand(1, count, 2)
    axes = torch.cat([torch.cat([angles.cos(), angles.sin()], 3), torch.cat([-angles.sin(), angles.cos()], 3)], 2) * 2
    tilts = torch.cat([0.02 * torch.randn(1, count, 1, 2), torch.ones(1, count, 1, 1)], 3) * 1.7
    matrices = torch.cat([torch.nn.functional.pad(axes, (0, 1)) * 1.7 + centres[..., None] * tilts, tilts], 2)
    # These opacities put one pixel of each surfel a hair's breadth to one side of the cut-off.
    pixels = centres.floor().double() + 3.5
    hits = torch.linalg.cross(*(matrices[:, :, :2] - pixels[..., None] * matrices[:, :, 2:]).unbind(2))
    hair = 1 + 2e-5 * (-1) ** torch.arange(count)
    opacities = ((hits[..., :2] / hits[..., 2:]).square().sum(2) / 2).exp().float() / 255 * hair
    centres, matrices, opacities = (each.to(fast_device) for each in (centres, matrices, opacities))
    ids, ones = torch.arange(count, dtype=torch.int32, device=fast_device), opacities.new_ones(1, count, 3)
    lists = width, 16, 16, ids.view(1, 1, count), ids

    alphas = gsplat.rasterize_to_pixels_2dgs(centres, matrices, ones, opacities, ones, 0 * centres, *lists)[1][..., 0]
    listed = gsplat.rasterize_to_indices_in_range_2dgs(0, 1, alphas * 0 + 1, centres, matrices, opacities, *lists)[1]
    assert len(listed) > 4 * count and torch.equal(listed, alphas.flatten().nonzero()[:, 0])


@pytest.mark.parametrize("triu", [False, True])
def test_covariances_and_precisions_are_those_of_gsplats_own_twin(triu, device):
    _, quats, scales, *_ = scene(device)
    got = gsplat.quat_scale_to_covar_preci(quats, scales, triu=triu)
    assert max(map(relative_error, got, _torch_impl._quat_scale_to_covar_preci(quats, scales, triu=triu))) < 1e-5


def test_selective_adam_moves_only_visible_rows_and_has_no_bias_correction(device):
    param = torch.nn.Parameter(torch.randn(3, 50, device=device).T)  # not contiguous
    optimizer = gsplat.SelectiveAdam([{"params": [param], "lr": 0.1}], eps=1e-8, betas=(0.9, 0.99))
    want, mean, square = param.detach().clone(), 0 * param.detach(), 0 * param.detach()
    for _ in range(3):
        param.grad, rows = torch.randn_like(param), torch.rand(50, device=device) < 0.6
        optimizer.step(rows)
        mean[rows], square[rows] = mean.lerp(param.grad, 0.1)[rows], square.lerp(param.grad**2, 0.01)[rows]
        want[rows] -= 0.1 * (mean / (square.sqrt() + 1e-8))[rows]
    torch.testing.assert_close(param.detach(), want)


def test_relocated_copies_together_keep_the_opacity_and_the_cross_section(device):
    opacities, copies = torch.rand(51, device=device) * 0.98 + 0.01, torch.arange(1, 52, device=device)
    binoms = gsplat.MCMCStrategy().initialize_state()["binoms"].to(device)
    thinner, scales = compute_relocation(opacities, torch.ones(51, 3, device=device), copies, binoms)
    x = torch.linspace(-9, 9, 2001, device=device)[:, None]
    together = 1 - (1 - thinner * (-((x / scales[:, 0]) ** 2) / 2).exp()) ** copies
    torch.testing.assert_close(together[1000], opacities, rtol=1e-4, atol=0)
    torch.testing.assert_close(together.sum(0), (opacities * (-(x**2) / 2).exp()).sum(0), rtol=1e-3, atol=0)


def test_what_is_not_supported_says_so_and_starts_no_build():
    with pytest.raises(NotImplementedError, match="not its compiled projection_2dgs_fused_fwd"):
        sys.modules["gsplat.cuda._backend"]._C.projection_2dgs_fused_fwd()
    assert not hasattr(sys.modules["gsplat.cuda._backend"], "load_extension")


def test_another_version_of_gsplat_is_refused(tmp_path):
    (tmp_path / "gsplat").mkdir()
    for name, text in {
        "__init__": "from . import rendering",
        "rendering": "",
        "version": "__version__ = '1.6.0'",
    }.items():
        (tmp_path / "gsplat" / f"{name}.py").write_text(text)
    run = subprocess.run(
        [sys.executable, "-m", "any3d", "run", "-c", "import gsplat"], cwd=tmp_path, capture_output=True
    )
    assert b"any3d serves gsplat 1.5.3, and 1.6.0 is installed" in run.stderr


def test_two_ranks_with_unequal_shards_give_the_single_process_image_and_gradients():
    script = Path(__file__).with_name("gsplat_ranks.py")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    run = subprocess.run(
        [sys.executable, "-m", "any3d", "run", *torchrun, script], capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0 and run.stdout.count("agrees") == 6, run.stdout + run.stderr


def test_without_opacities_a_radius_is_3_33_sigmas(device):
    """An opacity of 1 would give 3.329, and so a radius of 3329 here."""
    means, eye = torch.tensor([[0.0, 0, 1]], device=device), torch.eye(4, device=device)[None]
    covars = torch.tensor([[999.9**2, 0, 0, 999.9**2, 0, 1]], device=device)
    radii, *_ = gsplat.fully_fused_projection(means, covars, None, None, eye, eye[:, :3, :3], 8, 8)
    assert radii.tolist() == [[[3330, 3330]]]


WITHOUT_DISTRIBUTED = """
import sys
class Hide:
    def find_spec(self, name, path, target=None):
        if name == "torch.distributed":
            for flag in "_c10d_init", "_rpc_init", "_dist_autograd_init", "_faulty_agent_init":
                vars(sys.modules["torch._C"]).pop(flag, None)
sys.meta_path.insert(0, Hide())
import torch
assert not torch.distributed.is_available()
import gsplat
from gsplat.distributed import all_gather_int32, cli
splat = torch.tensor([[0, 0, 2.0]]), torch.tensor([[1.0, 0, 0, 0]]), torch.ones(1, 3), torch.ones(1), torch.ones(1, 3)
lens = torch.eye(4)[None], torch.tensor([[[8, 0, 4], [0, 8, 4], [0, 0, 1.0]]]), 8, 8
assert gsplat.rasterization(*splat, *lens)[0].max() > 0.9 and all_gather_int32(1, 5) == [5]
torch.cuda.device_count = lambda: 2
cli(print, "once")
assert "torch.distributed.nn" not in sys.modules
"""


def test_a_pytorch_without_distributed_as_amds_for_windows():
    command = [sys.executable, "-m", "any3d", "run", "-c", WITHOUT_DISTRIBUTED]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.stdout == "0 0 1 once\n" and "first GPU alone" in run.stderr, run.stderr


@pytest.mark.parametrize(("degree", "per_camera"), [(2, False), (None, False), (None, True)])
def test_packing_many_cameras_holds_only_what_they_see(degree, per_camera, fast_device, monkeypatch):
    means, quats, scales, opacities, colors, viewmats, Ks = (each.to(fast_device) for each in random_scene(900, 5))
    colors = colors if degree else colors[:, :5].transpose(0, 1) if per_camera else colors[:, 0]
    leaves = [each.requires_grad_() for each in (means * 9, quats, scales, opacities, colors.clone(), viewmats)]

    def run():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.shape) or each, lambda each: each):
            images, _, meta = gsplat.rasterization(*leaves, Ks, 75, 52, sh_degree=degree, render_mode="RGB+D")
        grads = torch.autograd.grad(images.square().sum(), [*leaves, meta["means2d"]])
        return saved, [images, *grads, *(meta[key] for key in ("camera_ids", "gaussian_ids", "radii", "flatten_ids"))]

    dense, want = run()
    monkeypatch.setattr("any3d.splat.packed.MOST_AT_ONCE", 2000)
    held, got = run()
    assert max(map(relative_error, got, want)) < 1e-5
    assert (5, 900, 2) in dense and not any(shape[1:2] == (900,) for shape in held)
