import math

import pytest
import torch
from torch.testing import assert_close

from any3d import surface
from any3d.surface.twins import repair, topology
from any3d.surface.twins.scene import area_and_volume, cube, torus, with_mixed_winding
from surface.meshes import KINDS, ball, disagreeing_edges, edge_counts, fan, is_manifold, joined, moebius, on, plate

ON_FACES = "pair_edges", "edges", "components", "boundaries", "unify_winding"
ON_MESHES = {
    "fill_holes": (),
    "keep_faces": (),
    "remove_duplicate_faces": (),
    "remove_degenerate_faces": (),
    "remove_non_manifold_faces": (),
    "remove_small_parts": (0.1,),
    "split_non_manifold": (),
    "simplify": (4,),
    "build_bvh": (),
    "charts": (),
    "face_normals": (),
    "mesh_to_dual_grid": (8,),
}


def assert_equal(got, want):
    got, want = (each if isinstance(each, tuple) else (each,) for each in (got, want))
    for a, b in zip(got, want, strict=True):
        assert a.tolist() == b.tolist()


@pytest.mark.parametrize("kind", ["one-sided", "non-manifold", "soup", "many parts"])
def test_topology_is_its_twins(kind, device):
    vertices, faces = KINDS[kind]()
    for name in "pair_edges", "edges", "components", "boundaries":
        assert_equal(getattr(surface, name)(faces.to(device)), getattr(topology, name)(faces))
    mesh = on(device, (vertices, faces))
    sources, split = topology.split_non_manifold(faces)
    assert_equal(surface.split_non_manifold(*mesh), (vertices[sources], split))
    for name in "remove_duplicate_faces", "remove_non_manifold_faces":
        sources, kept = repair.keep_faces(faces, getattr(repair, name)(faces))
        assert_equal(getattr(surface, name)(*mesh), (vertices[sources], kept))


@pytest.mark.parametrize("vertex_count", [0, 5])
def test_a_mesh_without_faces_gives_nothing(vertex_count, device):
    vertices, faces = on(device, (torch.rand(vertex_count, 3), torch.empty(0, 3, dtype=torch.int64)))
    results = [getattr(surface, name)(faces) for name in ON_FACES]
    results += [getattr(surface, name)(vertices, faces, *more) for name, more in ON_MESHES.items()]
    results += [surface.remesh(surface.build_bvh(vertices, faces), 16)]
    assert all(len(result[-1] if isinstance(result, tuple) else result) == 0 for result in results)
    assert surface.vertex_normals(vertices, faces).tolist() == [[0, 0, 0]] * vertex_count


@pytest.mark.parametrize("name", ON_MESHES)
@pytest.mark.parametrize("bad", [-1, 8, 2**32])
def test_an_index_out_of_range_is_refused_with_its_row(name, bad):
    vertices, faces = cube(1)
    faces = faces.long()
    faces[7, 1] = bad
    with pytest.raises(ValueError, match=r"faces must hold indices from 0 to \d+, got .* in row 7"):
        getattr(surface, name)(vertices, faces, *ON_MESHES[name])


def test_patches_close_a_surface_and_agree_with_their_neighbours(device):
    vertices, faces = ball(6)
    holed = faces[(faces != 30).all(1) & (faces != 150).all(1)]
    filled = surface.fill_holes(*on(device, (vertices, holed)))
    assert edge_counts(filled.faces) == (0, 0) and disagreeing_edges(filled.faces) == 0
    assert_equal((filled.vertices[: len(vertices)], filled.faces[: len(holed)]), (vertices, holed))
    assert_close(area_and_volume(*filled), area_and_volume(vertices, faces), rtol=0.01, atol=0)


def test_only_a_loop_strictly_below_the_limit_is_filled(device):
    square = on(device, plate(2))
    assert [len(surface.fill_holes(*square, limit).faces) for limit in (4.0, 4.001)] == [2, 6]


def test_a_loop_that_is_not_finite_stays_open_and_spoils_no_other(device):
    vertices, faces = joined(plate(2), plate(2))
    vertices[0] = math.nan
    filled = surface.fill_holes(*on(device, (vertices, faces)))
    assert filled.vertices[8:].tolist() == [[0.5, 0.5, 0]] and len(filled.faces) == 8


def test_a_face_is_degenerate_only_below_both_limits(device):
    """The first is tiny but well shaped, the second long and thin, and the third both."""
    legs = torch.tensor([[1e-13, 1e-13], [1, 1e-14], [1e-6, 1e-19], [1, 0], [1, math.inf]])
    corners = torch.nn.functional.pad(legs.diag_embed(), (0, 1, 0, 1))
    kept = surface.remove_degenerate_faces(*on(device, (corners.view(-1, 3), torch.arange(15).view(5, 3))))
    assert_equal(kept.vertices, corners[:2].view(-1, 3))


def test_a_part_of_exactly_the_least_area_stays(device):
    parts = on(device, joined(plate(5), (plate(3).vertices / 2, plate(3).faces)))
    assert [len(surface.remove_small_parts(*parts, area).faces) for area in (0, 0.25, 0.2501, 1, 1.01)] == [
        40,
        40,
        32,
        32,
        0,
    ]


def test_splitting_leaves_a_manifold_with_the_same_faces_in_space(device):
    vertices, faces = on(device, cube(1))
    bow_tie = torch.cat([vertices, vertices[1:] + 1]), torch.cat([faces, faces + 7])
    split = surface.split_non_manifold(*bow_tie)
    assert len(split.vertices) == 16 and is_manifold(*split) and not is_manifold(*bow_tie)
    assert torch.equal(split.vertices[split.faces], bow_tie[0][bow_tie[1]])


def test_winding_follows_each_parts_first_face(device):
    faces = joined(ball(), torus()).faces
    mixed, second = with_mixed_winding(faces), len(ball().faces)
    mixed[0], mixed[second] = faces[0], faces[second].flip(0)
    unified = surface.unify_winding(mixed.to(device)).cpu()
    normals = [surface.face_normals(joined(ball(), torus()).vertices, each) for each in (unified, faces)]
    assert torch.equal((normals[0] * normals[1]).sum(1) > 0, torch.arange(len(faces)) < second)


def test_a_one_sided_surface_keeps_one_short_seam(device):
    faces = with_mixed_winding(moebius().faces)
    unified = surface.unify_winding(faces.to(device))
    assert 0 < disagreeing_edges(unified) <= 5 and torch.equal(unified.cpu(), surface.unify_winding(faces))


def test_normals_of_a_ball_point_away_from_its_centre_at_any_scale(device):
    vertices, faces = on(device, ball(12))
    for scale in 1e-12, 1, 1e12:
        assert (surface.vertex_normals(vertices * scale, faces) - vertices / 0.4).norm(dim=1).max() < 0.05
        assert (surface.face_normals(vertices * scale, faces) - vertices[faces].mean(1) / 0.4).norm(dim=1).max() < 0.1


def test_vertices_that_stay_keep_their_gradient():
    vertices, faces = cube(1)
    kept = surface.keep_faces(vertices.requires_grad_(), faces, torch.arange(12) == 3)
    assert torch.autograd.grad(kept.vertices.sum(), vertices)[0].any(1).nonzero()[:, 0].tolist() == sorted(
        faces[3].tolist()
    )


def test_a_hub_and_an_edge_with_very_many_faces_end(fast_device):
    """Work that grew with the square of either would take hours."""
    vertices, faces = on(fast_device, fan(300_000))
    assert len(surface.fill_holes(vertices, faces).faces) == 600_000
    assert len(surface.simplify(vertices, faces, 100).faces) <= 100
    same = faces[:1].expand(300_000, 3)
    assert len(surface.remove_duplicate_faces(vertices, same).faces) == 1
    assert len(surface.remove_non_manifold_faces(vertices, same).faces) == 2
    assert surface.components(same).max() == 299_999
