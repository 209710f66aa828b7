"""Random soups, whose indices are in range so that they reach the kernels, and trees that have been overwritten."""

import warnings

import torch

from any3d import image, light, sparse, surface
from any3d.sparse.twins import random_indices
from any3d.surface.build_bvh import query_order
from any3d.surface.twins.scene import dirty
from hostile.values import backward, extent, flip, floats, indices, noise, pick, scalar, size


def _mesh():
    count = extent(30)
    vertices, faces = pick(dirty(), (torch.rand(count, 3) - 0.5, torch.randint(count, (size(120), 3))))
    return floats(vertices), faces


def _tree():
    tree = surface.build_bvh(*_mesh())
    forged = floats(tree.boxes), indices(tree.links, len(tree.links)), floats(tree.corners), tree.face_ids
    return pick(tree, surface.Bvh(*forged))


def repair():
    mesh = _mesh()
    for step, *more in (
        [surface.fill_holes, pick(1.0, scalar(1.0))],
        [surface.remove_small_parts, abs(scalar(0.1))],
        [surface.remove_degenerate_faces, scalar(1e-3), scalar(0.1)],
        [surface.remove_duplicate_faces],
        [surface.remove_non_manifold_faces],
        [surface.split_non_manifold],
        [surface.split_creases, pick(0, 1, 3)],
        [surface.simplify, extent(50)],
    ):
        vertices, faces = step(*mesh, *more)
        assert ((faces >= 0) & (faces < len(vertices))).all()
    assert torch.equal(surface.unify_winding(mesh[1]).sort(1).values, mesh[1].int().sort(1).values)


def vertex_normals():
    vertices, faces = _mesh()
    backward(surface.vertex_normals(vertices, indices(faces, len(vertices))))


def charts():
    vertices, faces = _mesh()
    assert surface.charts(vertices, faces, abs(scalar(1.0)), refinements=2).shape == (len(faces),)


def unwrap():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cut = surface.unwrap(*_mesh(), extent(70), padding=pick(0, 1), max_angle=pick(0, 0.5, 1.5))
    assert ((cut.uvs >= 0) & (cut.uvs <= 1)).all()


def bake():
    (vertices, faces), source = _mesh(), surface.Surface(*_mesh())
    uvs, values = floats(torch.rand(len(vertices), 2)), noise(len(source.vertices), 2)
    paint = pick(
        surface.vertex_paint(values, source.faces),
        surface.texture_paint(noise(3, 2, 4), values, source.faces),
        surface.voxel_paint(values, torch.randint(4, (len(values), 3)), [-0.5] * 3, scalar(0.25)),
    )
    options = {"normals": pick(None, noise(*vertices.shape)), "samples": pick(1, 2), "lift": pick(0, 0.1)}
    surface.bake(vertices, faces, uvs, source, paint, extent(9), **options)


def queries():
    tree, points = _tree(), noise(size(20), 3)
    surface.closest_point(tree, points, pick(0.3, float("inf")))
    surface.signed_distance(tree, points, pick("normals", "rays"))
    surface.cast_rays(tree, points, noise(*points.shape))
    assert query_order(tree.boxes.detach().clone(), points.detach().clone()).sort().values.tolist() == [
        *range(len(points))
    ]


def remesh():
    surface.remesh(_tree(), extent(9), band=pick(0, 0.5, 1), project=flip(), centre=noise(3), size=scalar(2.0))


def dual_grids():
    vertices, faces = _mesh()
    grid = surface.mesh_to_dual_grid(
        vertices + 0.5, faces, [extent(6) for _ in range(3)], scalar(0.2), regularization=flip()
    )
    assert ((grid.offsets >= 0) & (grid.offsets <= 1)).all()
    surface.dual_grid_to_mesh(grid.coords // pick(1, 2), noise(*grid.offsets.shape), grid.crossed)


def sample_voxels():
    cells = random_indices(size(50), (3, 4, 5))
    inputs = noise(len(cells), size(11)), sparse.Sites(cells, (3, 4, 5), 2), floats(5 * torch.rand(size(3), size(9), 3))
    backward(sparse.sample_voxels(*inputs, pick("nearest", "trilinear")))


def cube_maps():
    side = size(5)
    backward(
        light.specular_cubemap(noise(6, side, side, 3), pick(0, 0.3, 1)), light.diffuse_cubemap(noise(6, side, side, 3))
    )


def fill_unknown():
    picture = noise(size(9), size(9), size(3))
    image.fill_unknown(picture, torch.rand(picture.shape[:2]) < 0.3)


def isosurfaces():
    shape = size(4), size(4), pick(size(5), 63, 65)
    grid = floats(torch.randn(shape)), pick(0.0, scalar(0.5)), pick(None, floats(torch.randn(*shape, 3)))
    for extract in surface.marching_cubes, surface.dual_marching_cubes:
        vertices, faces = extract(*grid, closed=flip())
        assert ((faces >= 0) & (faces < len(vertices))).all()
        backward(vertices)


def fill_vertices():
    vertices, faces = _mesh()
    values, known = floats(torch.rand(len(vertices), size(3))), torch.rand(len(vertices)) < 0.2
    assert surface.fill_vertices(vertices, faces, values, known)[1][known].all()
