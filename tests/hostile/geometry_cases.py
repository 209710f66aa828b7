import torch

from any3d import geometry
from any3d import points as any3d_points
from any3d.dropin.pytorch3d_parts import _C
from any3d.light.twins import random_lobes
from any3d.soft.twins import random_faces
from hostile import values
from hostile.values import backward, extent, flip, floats, indices, noise, pick, scalar, size, some, variant


def _options():
    switches = {name: flip() for name in ("perspective_correct", "clip_weights", "cull_backfaces")}
    return {"faces_per_pixel": extent(4), "blur_radius": pick(0.0, scalar(0.01)), **switches}


def _face_ids(faces):
    return indices(torch.randint(-1, faces, (size(2), size(5), size(9), size(3))), faces)


def rasterize_fragments():
    faces = size(30)
    edges = torch.randint(faces + 1, (size(4) + 1,)).sort().values
    ranges = indices(torch.stack([edges[:-1], edges.diff()], 1), faces)
    partners = pick(None, indices(torch.arange(faces) ^ 1, faces))
    inputs = floats(random_faces(faces)), (extent(12), extent(20)), pick(None, ranges, ranges)
    fragments = geometry.rasterize_fragments(*inputs, partners=partners, **_options())
    assert ((fragments.face_ids >= -1) & (fragments.face_ids < faces)).all()
    backward(*fragments)


def rasterize_fragments_skips_bad_faces():
    corners, resolution, options = random_faces(size(30)), (extent(12), extent(20)), _options()
    bad = some(len(corners))
    got = geometry.rasterize_fragments(values.not_finite(corners, bad), resolution, **options)
    want = geometry.rasterize_fragments(corners.masked_fill(bad[:, None, None], 0), resolution, **options)
    assert all(torch.equal(a.view(torch.int32), b.view(torch.int32)) for a, b in zip(got, want, strict=True))


def backward_of_forged_fragments():
    faces = size(30)
    ids = _face_ids(faces)
    ids = pick(ids, ids.long(), ids.long())  # 32-bit ids are refused before the kernel sees them, so keep them rare
    grads = (noise(*shape).detach() for shape in (ids.shape, (*ids.shape, 3), ids.shape))
    _C.rasterize_meshes_backward(floats(random_faces(faces)).detach(), ids, *grads, flip(), flip())


def interpolate_faces_gives_zeros_for_bad_ids():
    faces = size(30)
    ids = _face_ids(faces)
    out = geometry.interpolate_faces(noise(faces, 3, size(5)), ids, noise(*ids.shape, 3))
    assert not out[(ids < 0) | (ids >= faces)].any()
    backward(out)


def alpha_blend():
    ids = _face_ids(30)
    backward(geometry.alpha_blend(noise(*ids.shape), ids, scalar(0.01)))


def knn_points():
    clouds, queries, points = size(3), size(70), size(20)
    query_counts, point_counts = (
        pick(None, indices(torch.full((clouds,), count), count + 1)) for count in (queries, points)
    )
    dims, norm = variant((3, 2), (1, 1), (8, 2))
    inputs = noise(clouds, queries, dims), noise(clouds, points, dims), extent(25)
    distances, nearest = geometry.knn_points(*inputs, query_counts=query_counts, point_counts=point_counts, norm=norm)
    assert ((nearest >= -1) & (nearest < points)).all()
    assert distances.isfinite().all()
    backward(distances)


def sg_inner_product():
    lobes, lights = (geometry.Lobes(*map(floats, random_lobes(size(most)))) for most in pick((600, 5), (5, 600)))
    backward(geometry.sg_inner_product(lobes, lights))


def farthest_points():
    cloud = torch.randn(size(40), extent(4)) * scalar(1.0)
    chosen = any3d_points.farthest_points(cloud, size(len(cloud) + 1))
    assert len(chosen.unique()) == len(chosen)
