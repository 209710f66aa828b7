import numpy as np
import pytest
import torch

import scenes
from any3d import mesh
from any3d.mesh import twins


def compare(attr, rast, tri, rast_db, diff_attrs):
    scenes.assert_matches_twin(
        lambda attr, rast, db: mesh.interpolate(attr, rast, tri, db, diff_attrs),
        lambda attr, rast, db: twins.interpolate(attr, rast, tri.cpu(), db, diff_attrs),
        [attr, rast, rast_db],
    )


@pytest.mark.parametrize("batch", [(), (1,), (2,)], ids=str)
@pytest.mark.parametrize(
    ("channels", "diff_attrs"),
    [(1, None), (2, "all"), (3, []), (3, "all"), (5, [3, 0, -1]), (8, np.array([7, 7])), (33, (0, 1))],
)
def test_matches_the_twin(batch, channels, diff_attrs, device):
    pos, tri = scenes.torus(device)
    rast, rast_db = mesh.rasterize(pos, tri, (21, 35))
    compare(torch.randn(*batch, pos.shape[1], channels, device=device), rast, tri, rast_db, diff_attrs)


@pytest.mark.parametrize("count", [1, 31, 33, 63, 65, 257])
def test_runs_of_one_triangle_sum_right_wherever_they_end_in_a_wave(count, device):
    """The run also continues into the next image, which has attributes of its own."""
    rast = torch.rand(2, 1, count + 32, 4, device=device) / 2
    rast[..., 3] = 1
    rast[0, :, :32, 3] = 0
    tri = torch.tensor([[0, 1, 2]], device=device)
    compare(torch.randn(2, 3, 2, device=device), rast, tri, torch.randn_like(rast), "all")


def test_takes_a_flipped_rast_and_other_indices(device):
    pos, tri = scenes.torus(device)
    rast, _ = mesh.rasterize(pos, tri, (20, 20))
    per_face = torch.arange(len(tri), device=device)[:, None].expand(-1, 3)
    out, _ = mesh.interpolate(torch.arange(1.0, len(tri) + 1, device=device)[:, None], rast.flip(1), per_face)
    torch.testing.assert_close(out, rast.flip(1)[..., 3:])


def test_forged_ids_and_bad_indices_count_as_background(device):
    ids = [*scenes.HOSTILE, 0.5, 2.0, 3.0, 4.0, 5.0, 1.0]
    rast = torch.tensor([[[[0.25, 0.25, 0.0, value] for value in ids]]], device=device, requires_grad=True)
    tri = torch.tensor([[0, 1, 2], [0, 1, 3], [-1, 1, 2], [2**32, 1, 2]], device=device)
    attr = torch.ones(3, 2, device=device, requires_grad=True)
    out, out_da = mesh.interpolate(attr, rast, tri, torch.ones_like(rast), "all")
    (out.sum() + out_da.sum()).backward()
    assert out[0, 0, :, 0].tolist() == [0.0] * (len(ids) - 1) + [1.0]
    assert attr.grad.sum() == 2 and not rast.grad.any()
