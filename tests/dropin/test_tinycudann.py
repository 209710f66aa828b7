import math

import pytest
import tinycudann as tcnn
import torch

GRID = {"otype": "HashGrid", "n_levels": 16, "log2_hashmap_size": 19, "base_resolution": 16}


@pytest.mark.parametrize(("growth", "count"), [(math.exp(math.log(256) / 15), 12_599_920), (2.0, 14_229_504)])
def test_the_tables_of_nvdiffrec_and_of_the_default_have_the_originals_size(growth, count):
    assert tcnn.Encoding(3, GRID | {"per_level_scale": growth}).params.shape == (count,)


def test_a_dense_level_runs_x_fastest_and_is_read_half_a_cell_in():
    encoding = tcnn.Encoding(2, GRID | {"n_levels": 1, "base_resolution": 5}, dtype=torch.float32)
    encoding.params.data = torch.arange(64.0, device=encoding.params.device)
    assert encoding(torch.tensor([[1.5, 2.5]]) / 4).tolist() == [[2 * (2 + 3 * 5), 2 * (2 + 3 * 5) + 1]]


def test_a_network_has_padded_matrices_before_the_table_and_learns():
    config = {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 2}
    model = tcnn.NetworkWithInputEncoding(2, 3, GRID | {"n_levels": 2}, config)
    assert len(model.params) == 16 * 32 + 32 * 32 + 32 * 16 + 2 * (16**2 + 32**2)
    points, optimiser = torch.rand(256, 2, device=model.params.device), torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(100):
        optimiser.zero_grad()
        (loss := ((out := model(points)).float() - (9 * points[:, :1]).sin()).square().mean()).backward()
        optimiser.step()
    assert out.dtype == torch.half and out.shape == (256, 3) and loss < 1e-3


def test_a_plain_network_sees_ones_in_its_padding():
    model = tcnn.Network(2, 1, {"otype": "CutlassMLP", "n_hidden_layers": 0})
    model.params.data.fill_(1)
    assert model(torch.tensor([[0.25, 0.5]])).item() == 14.75


def test_harmonics_are_orthonormal_and_frequencies_alternate():
    directions = torch.nn.functional.normalize(torch.randn(200_000, 3))
    values = tcnn.Encoding(3, {"otype": "SphericalHarmonics", "degree": 4}, dtype=torch.float32)(
        directions / 2 + 0.5
    ).cpu()
    assert (4 * math.pi * values.T @ values / len(values) - torch.eye(16)).abs().max() < 0.02
    torch.testing.assert_close(values[:, 1:4], 0.4886025 * directions[:, [1, 2, 0]] * torch.tensor([-1, 1, -1]))
    waves = tcnn.Encoding(1, {"otype": "Frequency", "n_frequencies": 2})(torch.tensor([[0.5]]))
    assert waves.round().tolist() == [[1, 0, 0, -1]]


def test_an_encoding_that_is_lacking_is_named():
    with pytest.raises(ValueError, match="oneblob"):
        tcnn.Encoding(3, {"otype": "OneBlob"})
