import dataclasses

import torch

from any3d import mesh
from any3d.mesh import shapes
from hostile import values
from hostile.values import backward, extent, flip, floats, indices, noise, pick, scalar, size, some, variant


def _scene():
    """Small triangles from afar, or large and clipped ones from nearby, or a soup of them."""
    if pick(False, False, True):
        pos = torch.randn(size(2), size(30), 4) + torch.tensor([0, 0, 0, 1])
        return pos, torch.randint(max(pos.shape[1], 1), (size(40), 3)).int(), (extent(20), extent(40))
    vertices, tri = shapes.torus(7, 5)
    view = shapes.look_at_origin(torch.rand(size(2)) * 6, 0.5, pick(0.6, 2.6))
    return shapes.transform(vertices, shapes.perspective(2.2, 1, 0.1, 20) @ view), tri, (extent(20), extent(40))


def _bad_ids(shape, count):
    return values.drawn_from([*values.NOT_FINITE, -1, -3e38, 0.5, count + 1, 2**24, 2**24 + 2, 2**31, 3e38], shape)


def _forged(rast, count):
    ids = torch.where(some(*rast.shape[:3]), torch.randint(count + 2, rast.shape[:3]), rast[..., 3])
    ids = torch.where(some(*ids.shape), _bad_ids(ids.shape, count), ids)
    return floats(torch.cat([rast[..., :3], ids[..., None]], -1))


def _either_way(resolution):
    """An image that is too wide to be drawn by regions is drawn by triangles."""
    return pick(resolution, (extent(3), 2001))


def rasterize():
    pos, tri, resolution = _scene()
    backward(*mesh.rasterize(floats(pos), indices(tri, pos.shape[1]), _either_way(resolution), grad_db=flip()))


def peel_ranges():
    pos, tri, resolution = _scene()
    pos, ranges = pos.flatten(0, 1), indices(torch.randint(len(tri) + 1, (size(3), 2)), len(tri))
    ranges = pick(ranges, ranges.clamp_min(0), ranges.clamp_min(0))
    with mesh.DepthPeeler(floats(pos), indices(tri, len(pos)), _either_way(resolution), ranges) as peeler:
        for _ in range(2):
            backward(*peeler.rasterize_next_layer())


def rasterize_drops_bad_triangles():
    pos, tri, resolution = _scene()
    resolution = _either_way(resolution)
    bad_vertices, bad_corners = some(pos.shape[1]), some(*tri.shape)
    spoilt = values.not_finite(pos, bad_vertices.expand(pos.shape[:2]).contiguous()).requires_grad_()
    got = mesh.rasterize(spoilt, torch.where(bad_corners, values.outside(tri.shape, pos.shape[1]), tri), resolution)
    dropped = (bad_corners | torch.isin(tri, bad_vertices.nonzero())).any(1, keepdim=True)
    want = mesh.rasterize(pos, tri.masked_fill(dropped, 0), resolution)
    assert all(map(torch.equal, got, want))
    backward(*got)
    assert not spoilt.grad[:, bad_vertices].any()


def interpolate():
    pos, tri, resolution = _scene()
    rast, rast_db = mesh.rasterize(pos, tri, resolution)
    attr = noise(*pick((), (1,), (len(pos),)), pick(pos.shape[1], size(9)), variant(3, 4, 9))
    tri = indices(tri[: pick(None, size(9))], attr.shape[-2])
    backward(*mesh.interpolate(attr, _forged(rast, len(tri)), tri, floats(rast_db), variant([2, 0], None, "all")))


def interpolate_takes_bad_ids_as_background():
    pos, tri, resolution = _scene()
    (rast, rast_db), attr = mesh.rasterize(pos, tri, resolution), torch.randn(pos.shape[1], 3)
    bad, forged = some(*rast.shape[:3]), rast.clone()
    forged[..., 3] = torch.where(bad, _bad_ids(bad.shape, len(tri)), rast[..., 3])
    got, want = (mesh.interpolate(attr, each, tri, rast_db, [2, 0]) for each in (forged, rast))
    assert all(torch.equal(a, b.masked_fill(bad[..., None], 0)) for a, b in zip(got, want, strict=True))


def antialias():
    pos, tri, resolution = _scene()
    rast = _forged(mesh.rasterize(pos, tri, resolution)[0], len(tri))
    of_another_mesh = mesh.build_topology(indices(tri, pos.shape[1]))
    inputs = noise(*rast.shape[:3], variant(3, 1, 4, 9)), rast, floats(pos), indices(tri, pos.shape[1])
    backward(mesh.antialias(*inputs, pick(None, of_another_mesh), values.scalar(1.0)))


def antialias_with_forged_topology():
    pos, tri, resolution = _scene()
    rast, topology = mesh.rasterize(pos, tri, resolution)[0], mesh.build_topology(tri)
    table = indices(topology.table, 3 * len(tri) + 1).clamp(values.INT_MIN, values.INT_MAX).int()
    misfits = {"table": table[: len(table) // 2].clone()}, {"table": table.byte()}, {"buckets": 9 * topology.buckets}
    topology = topology._replace(**pick({"table": table}, {"table": table}, pick(*misfits)))
    backward(mesh.antialias(noise(*rast.shape[:3], 3), rast, floats(pos), tri, topology))


def _texture(filter_mode, boundary_mode):
    cube, image, side = boundary_mode == "cube", (size(2), size(5), size(37)), pick(1, 2, 16, extent(40))
    filter_mode, channels = variant((filter_mode, 3), ("linear", 4), ("nearest", 2), ("linear-mipmap-linear", 9))
    tex = noise(pick(1, image[0]), *((6, side, side) if cube else (side, pick(1, 32, extent(40)))), channels)
    uv, uv_da, bias = noise(*image, 2 + cube), floats(torch.randn(*image, 4 + 2 * cube) / 8), noise(*image)
    levels, (height, width) = [], tex.shape[-3:-1]
    while max(height, width) > 1:
        height, width = max(height // 2, 1), max(width // 2, 1)
        levels.append(noise(*tex.shape[:-3], height, width, channels))
    mip = pick(None, mesh.build_mip(tex, pick(None, 0, 2), cube), levels[: size(6)])
    choosers, last_level = pick((uv_da, None), (None, bias), (uv_da, bias)), pick(None, 0, 1, values.INT_MAX)
    backward(mesh.texture(tex, uv, *choosers, mip, filter_mode, boundary_mode, last_level))


def texture_wrap():
    _texture("linear-mipmap-linear", "wrap")


def texture_cube():
    _texture("linear-mipmap-linear", "cube")


def texture_zero():
    _texture("linear-mipmap-nearest", "zero")


def texture_clamp():
    _texture("nearest", "clamp")


def texture_with_forged_mip():
    tex, image = noise(1, extent(20), extent(20), 3), (1, 3, 11)
    mip = mesh.build_mip(tex, pick(None, 1))
    misfits = {"texels": mip.texels[: len(mip.texels) // 2].clone()}, {"last_level": pick(-1, 4, values.INT_MAX)}
    mip = dataclasses.replace(mip, **pick({"texels": floats(mip.texels)}, pick(*misfits)))
    backward(mesh.texture(tex, noise(*image, 2), None, floats(torch.rand(image) * 5), mip))


def texture_gives_zeros_for_bad_coordinates():
    mode, image = pick("wrap", "cube"), (1, size(5), size(37))
    tex = torch.randn((1, 6, 4, 4, 3) if mode == "cube" else (1, 5, 8, 3), requires_grad=True)
    uv, bias, bad = torch.randn(*image, tex.ndim - 2), torch.randn(image), some(*image)
    spoilt = values.not_finite(uv, bad).requires_grad_()
    got, want = (mesh.texture(tex, each, None, bias, boundary_mode=mode) for each in (spoilt, uv))
    assert torch.equal(got, want.masked_fill(bad[..., None], 0))
    got.backward(values.not_finite(torch.randn_like(got), bad))
    assert not spoilt.grad[bad].any()
    assert tex.grad.isfinite().all()


def rasterize_with_repeatable_sums():
    pos, tri, resolution = _scene()
    torch.use_deterministic_algorithms(True)
    try:
        backward(*mesh.rasterize(floats(pos), indices(tri, pos.shape[1]), resolution))
    finally:
        torch.use_deterministic_algorithms(False)


def rasterize_unsnapped():
    count, image = size(20), (extent(40), extent(40))
    pos, tri = floats(torch.randn(size(2), count, 4)), indices(torch.randint(max(count, 1), (size(30), 3)), count)
    options = {"viewport": pick(None, [scalar(9.0) for _ in range(4)]), "near": scalar(-1.0), "depth_step": scalar(0.1)}
    ids, weights = mesh.rasterize_unsnapped(pos, tri, image, **options)
    assert ((ids >= 0) & (ids <= len(tri))).all() and weights.isfinite().all()
