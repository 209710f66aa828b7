import torch

from any3d import splat
from any3d.dropin.gsplat_parts import stages
from any3d.dropin.gsplat_parts.backend import _C
from any3d.splat import inria
from any3d.splat.twins.scene import random_scene
from hostile import values
from hostile.values import backward, extent, floats, indices, noise, pick, scalar, size, some, variant


def _scene(cameras, stored=16):
    *geometry, coefficients, viewmats, Ks = random_scene(size(70), cameras)
    return *geometry, coefficients[:, :stored], viewmats, Ks


def _splats(count, width, height, channels=3):
    """For one image, with conics that are mostly those of ellipses."""
    means2d = torch.rand(1, count, 2) * torch.tensor([width, height])
    shapes = torch.rand(1, count, 4) * torch.tensor([0.2, 0.05, 0.2, 1])
    radii = indices(torch.randint(40, (1, count, 2)), 40)
    return splat.Splats(radii, floats(means2d), noise(1, count), floats(shapes), noise(1, count, channels))


def _project_and_blend(**options):
    degree, stored = variant((3, 16), (0, 1), (1, 9), (4, 25))
    means, quats, scales, opacities, colors, viewmats, Ks = map(floats, _scene(size(2), stored))
    width, height, covars = extent(75), extent(52), pick(None, floats(splat.covariance(quats, scales)))
    limits = {"blur": scalar(0.3), "near": scalar(0.01), "far": scalar(1e10), "radius_clip": scalar(0.0)}
    inputs = means, quats, scales, pick(opacities, None), colors, pick(viewmats, viewmats.detach()), Ks
    splats = splat.project(*inputs, width, height, covars=covars, sh_degree=degree, **limits, **options)
    backward(*splat.blend(splats, width, height, depth="expected", absgrad=True), *splats)


def render_pinhole():
    _project_and_blend()


def render_with_other_lenses():
    _project_and_blend(camera_model=variant("fisheye", "ortho"), antialias=True)


def render_drops_bad_gaussians():
    *gaussians, viewmats, Ks = _scene(extent(2))
    masks, image = [torch.rand(len(each)) < 0.05 for each in gaussians], (extent(75), extent(52))
    bad = torch.stack(masks).any(0)
    spoilt = [values.not_finite(each, mask).requires_grad_() for each, mask in zip(gaussians, masks, strict=True)]
    splats = splat.project(*spoilt, viewmats, Ks, *image, sh_degree=3)
    got = splat.blend(splats, *image, depth="expected", absgrad=True)
    want = splat.render(*(each[~bad] for each in gaussians), viewmats, Ks, *image, sh_degree=3, depth="expected")
    assert all(map(torch.equal, got, want))
    got[0].sum().backward()
    assert all(each.grad.isfinite().all() and not each.grad[bad].any() for each in spoilt)


def blend_forged_splats():
    crowded = 9, 7, 4000  # more than a block can sort in shared memory
    width, height, count = pick(*[(extent(75), extent(52), size(70)), (extent(40), extent(20), size(400))] * 4, crowded)
    channels = variant(3, 1, 20)
    splats, backgrounds = _splats(count, width, height, channels), pick(None, noise(channels))
    backward(*splat.blend(splats, width, height, backgrounds=backgrounds, depth="expected", absgrad=True))


def render_as_inria():
    means, quats, scales, opacities, colors, viewmats, _ = _scene(1)
    width, height, matrix = extent(50), extent(35), viewmats[0].T
    lens = torch.tensor([[2.0, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, 1], [0, 0, -0.01, 0]])
    camera = scalar(0.5), scalar(0.5), floats(matrix), floats(matrix @ lens), noise(3)
    offsets = pick(None, floats(torch.rand(height, width, 2) - 0.5))
    view = inria.View(width, height, *camera, noise(3), scalar(1.0), scalar(0.1), variant("MIP", "FLOORED"), offsets)
    gaussians = floats(means), noise(len(means), 3), floats(opacities), floats(colors), 3, floats(scales), floats(quats)
    backward(*inria.render(view, *gaussians, None, variant(0, -1)))


def _forged_lists():
    """The arguments that gsplat's two stages share: the splats, and then the image and its lists."""
    width, height, tile, count, length = extent(40), extent(20), pick(5, 16, 16, 19), size(50), size(150)
    _, means2d, _, shapes, colors = _splats(count, width, height)
    grid = size(2), -(-height // tile) + pick(0, 0, 1), -(-width // tile) + pick(0, 0, 1)
    offsets = torch.randint(length + 1, grid).flatten().sort().values.view(grid)
    lists = indices(offsets, length), indices(torch.randint(max(count, 1), (length,)), count)
    return (means2d, shapes[..., :3], colors, shapes[..., 3]), (width, height, tile, *lists)


def blend_forged_lists():
    splats, lists = _forged_lists()
    masks = pick(None, ~some(*lists[3].shape))
    backward(*stages.rasterize_to_pixels(*splats, *lists, pick(None, noise(3)), masks))


def contributions_of_forged_lists():
    (means2d, conics, _, opacities), lists = _forged_lists()
    batches = pick(0, 0, 1, -1, values.INT_MIN, values.INT_MAX), pick(1, 0, -1, values.INT_MIN, values.INT_MAX, 2**63)
    transmittances = floats(torch.rand(len(lists[3]), lists[1], lists[0]))
    stages.rasterize_to_indices_in_range(*batches, transmittances, means2d, conics, opacities, *lists)


def covariance():
    count = size(70)
    backward(splat.covariance(noise(count, 4), noise(count, 3)))


def harmonics():
    count = size(300)
    backward(splat.harmonics(3, noise(count, 3), noise(count, 16, 3), pick(None, ~some(count))))


def lens():
    leading = size(2), size(70)
    inputs = noise(*leading, 3), noise(*leading, 3, 3), noise(leading[0], 3, 3)
    backward(*stages.proj(*inputs, extent(75), extent(52), variant("pinhole", "ortho", "fisheye")))


def adam_leaves_hidden_rows():
    shape = size(70), size(5)
    param, grad, mean, square = (noise(*shape).detach() for _ in range(4))
    before, hidden = param.clone(), some(shape[0])
    _C.adam(param, grad, mean, square, ~hidden, scalar(0.1), scalar(0.9), scalar(0.99), scalar(1e-8))
    assert torch.equal(param[hidden].view(torch.int32), before[hidden].view(torch.int32))


def neighbour_distances():
    points = noise(pick(size(5), size(200)), 3).detach()
    splat.neighbour_distances(pick(points, points.nan_to_num(), points.nan_to_num()))
