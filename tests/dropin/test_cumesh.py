import cumesh
import pytest
import torch
from torch.testing import assert_close

from any3d.surface.twins.scene import area_and_volume, cube, dirty, torus
from surface.meshes import ball, edge_counts, joined, on, plate


def loaded(mesh, device="cpu"):
    result = cumesh.CuMesh()
    result.init(*on(device, mesh))
    return result


def test_it_holds_copies_and_its_lists_follow_each_change(fast_device):
    vertices, faces = on(fast_device, plate(3))
    mesh = cumesh.CuMesh()
    mesh.init(vertices, faces)
    vertices.zero_(), mesh.read()[1].zero_()
    mesh.get_edges(), mesh.get_boundary_info()
    assert (mesh.num_edges, mesh.num_boundaries, mesh.num_boundary_loops) == (16, 8, 1)
    mesh.fill_holes(5)
    assert (mesh.num_faces, mesh.num_boundaries, mesh.num_boundary_loops) == (16, 0, 0)
    mesh.remove_faces(torch.arange(16, device=fast_device) < 8)
    assert_close(mesh.read(), tuple(on(fast_device, plate(3))))


def test_its_lists_index_each_other(fast_device):
    mesh = loaded(joined(plate(3), cube(1), plate(2)), fast_device)
    edges, faces = mesh.read_edges(), mesh.read()[1]
    count, loop_edges, offsets = mesh.read_boundary_loops()
    assert (count, offsets.tolist()) == (2, [0, 8, 12]) and edges[loop_edges[8:]].unique().tolist() == [17, 18, 19, 20]
    for first, second in edges[mesh.read_boundaries()[mesh.read_manifold_boundary_adjacency()]].tolist():
        assert len({*first, *second}) == 3
    pairs = faces[mesh.read_manifold_face_adjacency()].flatten(1).tolist()
    assert len(pairs) == len(edges) - 12 and all(len(set(pair)) == 4 for pair in pairs)
    count, parts = mesh.read_connected_components()
    assert count == 3 and parts.bincount().tolist() == [8, 12, 2]
    assert mesh.read_boundary_connected_components()[0] == 2 and torch.equal(mesh.read_all_cache()["edges"], edges)


def test_a_vertex_whose_normals_cancel_takes_that_of_its_first_face():
    mesh = loaded((torch.eye(4)[:, :3].roll(1, 0), torch.tensor([[0, 1, 2], [0, 2, 1]])))
    assert mesh.read_vertex_normals().tolist() == [[0, 0, 1]] * 3 + [[0, 0, 0]]


def test_charts_come_as_meshes_end_to_end(fast_device):
    mesh = loaded(ball(), fast_device)
    mesh.compute_charts(0.8, refine_iterations=5)
    count, charts, sources, faces, vertex_offsets, face_offsets = mesh.read_atlas_charts()
    assert 6 <= count < 60 and torch.equal(sources[faces], mesh.read()[1][charts.argsort(stable=True)])
    for chart, rows in enumerate(faces.split(face_offsets.diff().tolist())):
        assert rows.unique().tolist() == list(range(vertex_offsets[chart], vertex_offsets[chart + 1]))
    mesh.simplify(100)
    with pytest.raises(RuntimeError, match="call compute_charts first"):
        mesh.read_atlas_charts()


def test_unwrapping_maps_to_the_mesh_as_it_is_afterwards(fast_device):
    mesh = loaded(dirty(), fast_device)
    vertices, faces, uvs, rows = mesh.uv_unwrap(return_vmaps=True)
    kept_vertices, kept_faces = (each.cpu() for each in mesh.read())
    assert len(kept_faces) == len(dirty().faces) - 1 and torch.equal(vertices, kept_vertices[rows])
    assert sorted(rows[faces].tolist()) == sorted(kept_faces.tolist())
    assert (
        uvs.shape == (len(vertices), 2) and 0 <= uvs.min() < uvs.max() <= 1 and faces.dtype is rows.dtype is torch.int32
    )
    assert [len(part) for part in cumesh.CuMesh().uv_unwrap()] == [0, 0, 0]


def test_an_atlas_packs_several_meshes():
    pytest.importorskip("xatlas")
    atlas = cumesh.Atlas()
    for mesh in cube(1), torus():
        atlas.add_mesh(*mesh)
    atlas.compute_charts(max_iterations=2)
    atlas.pack_charts(padding=2, block_align=True)
    rows, faces, uvs = atlas.get_mesh(0)
    assert torch.equal(rows[faces], cube(1).faces) and 0 <= uvs.min() < uvs.max() <= 1


def test_the_tree_takes_arrays_and_few_faces_and_reports_a_miss_as_the_original_does():
    vertices, faces = plate(2)
    tree, points = (
        cumesh.cuBVH(vertices.double().numpy(), faces.numpy().astype("uint32")),
        torch.tensor([[[0.2, 0.3, -2000]]]),
    )
    distance, face, weights = tree.unsigned_distance(points)
    assert distance.tolist() == [[2000]] and face.dtype is torch.int64 and weights is None
    assert (
        tree.signed_distance(points)[0].item() == -2000
        and tree.signed_distance(points, mode="raystab")[0].item() == 2000
    )
    place, face, depth = tree.ray_trace(points, torch.tensor([[[0.0, 0, -1]]]))
    assert (place[0, 0, 2].item(), face.item(), depth.item()) == (-3000, -1, 1000)


def test_the_forks_remeshers_keep_or_drop_the_inner_shell(fast_device):
    mesh, remeshing = on(fast_device, ball()), cumesh.remeshing
    grid = torch.zeros(3, device=fast_device), 0.88, 45
    both = remeshing.remesh_narrow_band_dc(*mesh, *grid), remeshing.reconstruct_mesh_dc_quad(*mesh, 45)
    outer = remeshing.remesh_narrow_band_dc_quad(*mesh, *grid), remeshing.reconstruct_mesh_dc(*mesh, 45)
    for shell, outside in zip(both, outer, strict=True):
        assert edge_counts(outside[1]) == (0, 0) and outside[0].norm(dim=1).min() > 0.4 > shell[0].norm(dim=1).min()
        assert area_and_volume(*outside)[1] > area_and_volume(*mesh)[1] > area_and_volume(*shell)[1]
