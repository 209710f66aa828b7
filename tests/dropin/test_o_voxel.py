import io

import numpy as np
import o_voxel
import pytest
import torch
import trimesh
from torch.testing import assert_close

from surface.meshes import ball, edge_counts

BOX = [[-0.5] * 3, [0.5] * 3]
LAYOUT = {"base_color": slice(0, 3), "metallic": slice(3, 4), "roughness": slice(4, 5), "alpha": slice(5, 6)}
convert = o_voxel.convert


def one_quad():
    """The edge along z, with its four voxels in another order than the quad's."""
    coords = torch.tensor([[1, 1, 0], [0, 0, 0], [1, 0, 0], [0, 1, 0]], dtype=torch.int32)
    crossed = torch.zeros(4, 3, dtype=torch.bool)
    crossed[1, 2] = crossed[0, 0] = True
    return coords, torch.full((4, 3), 0.5), crossed


@pytest.mark.parametrize(
    ("weights", "faces"),
    [(None, [[1, 3, 0], [1, 0, 2]]), ([2, 1, 1, 1], [[1, 3, 0], [1, 0, 2]]), ([1, 1, 1, 1], [[1, 3, 2], [2, 3, 0]])],
)
def test_a_quad_is_cut_by_its_weights(weights, faces):
    weights = weights and torch.tensor(weights).float()[:, None]
    vertices, got = convert.flexible_dual_grid_to_mesh(*one_quad(), weights, BOX, grid_size=[2, 4, 1])
    assert got.tolist() == faces and got.dtype is torch.int32 and vertices[0].tolist() == [0.25, -0.125, 0]
    assert torch.equal(convert.tiled_flexible_dual_grid_to_mesh(*one_quad(), weights, BOX, [2, 4, 1])[1], got)


def test_training_makes_a_fan_whose_centre_has_gradients():
    coords, offsets, crossed = one_quad()
    offsets[:2, 2], weights = 1, torch.tensor([[3.0], [1], [1], [1]], requires_grad=True)
    vertices, faces = convert.flexible_dual_grid_to_mesh(coords, offsets, crossed, weights, BOX, 1.0, train=True)
    assert faces.tolist() == [[1, 3, 4], [3, 0, 4], [0, 2, 4], [2, 1, 4]] and vertices[4].tolist() == [0.5, 0.5, 0.375]
    assert torch.autograd.grad(vertices[4, 2], weights)[0][0].item() == pytest.approx(0.5 / 16)


@pytest.mark.parametrize("grid", [{"grid_size": 20}, {"voxel_size": 0.045}, {"grid_size": np.array([20, 16, 24])}])
def test_without_a_box_the_grid_is_laid_round_the_mesh(grid):
    coords, places, crossed = convert.mesh_to_flexible_dual_grid(*ball(), **grid)
    centre = (places.amin(0) + places.amax(0)) / 2
    assert coords.amin(0).tolist() == [0, 0, 0] and crossed.dtype is torch.bool
    assert ((places - centre).norm(dim=1) - 0.4).abs().max() < 0.012


@pytest.mark.parametrize("remesh", [False, True])
def test_a_glb_has_the_shape_and_the_colours_of_its_voxels(remesh, fast_device):
    vertices, faces = ball(12)
    found = convert.mesh_to_flexible_dual_grid(vertices * torch.tensor([1, 0.8, 0.6]), faces, grid_size=48, aabb=BOX)
    coords, places, crossed = (each.to(fast_device) for each in found)
    mesh = convert.flexible_dual_grid_to_mesh(coords, places * 48 - coords, crossed, None, BOX, grid_size=48)
    attrs = torch.cat([places, torch.tensor([0.2, 0.6, 1], device=fast_device).expand(len(places), 3)], 1)
    options = {"decimation_target": 1500, "texture_size": 256, "remesh": remesh}
    result = o_voxel.postprocess.to_glb(*mesh, attrs, coords, LAYOUT, BOX, 1 / 48, **options)
    glb = trimesh.load(io.BytesIO(result.export(file_type="glb")), "glb", force="mesh", process=False)
    assert 1400 < len(glb.faces) <= 1500 and glb.visual.material.doubleSided != remesh
    assert_close(glb.extents, np.array([0.8, 0.48, 0.64]), rtol=0, atol=0.02)
    assert edge_counts(torch.tensor(trimesh.Trimesh(glb.vertices, glb.faces).faces)) == (0, 0)
    at, uv = glb.triangles_center[:, [0, 2, 1]] * [1, -1, 1] + 0.5, glb.visual.uv[glb.faces].mean(1)
    column, row = (uv * 256).astype(int).T
    assert np.abs(np.asarray(glb.visual.material.baseColorTexture)[255 - row, column, :3] / 255 - at).max() < 0.02
    assert np.unique(np.asarray(glb.visual.material.metallicRoughnessTexture).reshape(-1, 3), axis=0).tolist() == [
        [0, 153, 51]
    ]


def test_voxels_are_drawn_as_cubes_with_the_nearest_in_front():
    renderer = o_voxel.rasterize.VoxelRenderer({"resolution": 16})
    renderer.rendering_options.near = 0.5
    position, lens = (
        torch.tensor([[0.0, 0, 4], [0.25, 0.25, 2.25]]),
        torch.tensor([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]),
    )
    drawn = renderer.render(position, torch.tensor([[1.0], [2]]), 0.5, torch.eye(4), lens)
    assert_close(drawn.attr[0, [0, 7, 8, 15], [0, 7, 8, 15]], torch.tensor([0.0, 1, 2, 2]))
    assert_close(drawn["depth"][[7, 8], [7, 8]], torch.tensor([3.75, 2]))
    assert drawn.alpha.sum().item() == pytest.approx(64 + 12)


def some_voxels():
    coords = torch.randint(20, (900, 3)).unique(dim=0).int()
    return coords, {"base_color": torch.randint(256, (len(coords), 3)).byte(), "alpha": coords[:, :1].byte()}


def in_order(coords, attrs):
    order = coords.unique(dim=0, return_inverse=True)[1].argsort()
    return coords[order].int(), {name: values[order] for name, values in attrs.items()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.npz", {}),
        ("a.ply", {}),
        ("a.vxz", {}),
        ("a.vxz", {"chunk_size": 8, "filter": "parent", "compression": "deflate", "attr_interleave": "none"}),
        ("a.vxz", {"chunk_size": 16, "filter": "neighbor", "compression": "none", "attr_interleave": "all"}),
    ],
)
@pytest.mark.parametrize("count", [None, 1, 0])
def test_a_file_gives_back_its_voxels(name, options, count, tmp_path):
    coords, attrs = some_voxels()
    coords, attrs = coords[:count], {key: values[:count] for key, values in attrs.items()}
    o_voxel.io.write(str(tmp_path / name), coords, attrs, **options)
    assert_close(in_order(*o_voxel.io.read(tmp_path / name)), (coords, attrs), rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "stored"), [("parent", [5, 15, 2, 7]), ("neighbor", [5, 2, 9, 20])])
def test_the_bytes_of_a_chunk_are_those_of_the_format(kind, stored):
    coords, values = (
        torch.tensor([[0, 0, 0], [0, 0, 1], [0, 1, 1], [3, 0, 0]]),
        torch.tensor([[5], [7], [14], [20]]).byte(),
    )
    o_voxel.io.write_vxz(file := io.BytesIO(), coords, {"v": values}, 4, kind, "none")
    assert list(file.getvalue()[-7:]) == [0b10001, 0b1011, 0b10000, *stored]


def test_a_bad_file_or_a_bad_write_is_named_and_loses_nothing(tmp_path):
    coords, attrs = some_voxels()
    o_voxel.io.write(path := tmp_path / "a.vxz", coords, attrs)
    whole = path.read_bytes()
    with pytest.raises(ValueError, match="each voxel once"):
        o_voxel.io.write(path, coords // 2, attrs)
    assert path.read_bytes() == whole and o_voxel.io.read_vxz_info(path)["num_voxel"] == len(coords)
    for data, cause in (
        (whole[:-9], "cut short"),
        (whole[:30], "inside its header"),
        (b"ply\n", "starts with"),
        (whole[:-9] + 9 * b"?", "damaged"),
    ):
        with pytest.raises(ValueError, match=cause):
            o_voxel.io.read_vxz(io.BytesIO(data))
