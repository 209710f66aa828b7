import itertools

import pytest
import spconv.pytorch as spconv
import torch
from spconv import constants

from any3d.sparse.twins import random_indices

FROM_KRSC = {
    "KRSC": lambda weight: weight,
    "RSCK": lambda weight: weight.permute(1, 2, 3, 4, 0),
    "RSKC": lambda weight: weight.permute(1, 2, 3, 0, 4),
    "the ROCm fork's": lambda weight: weight.permute(1, 2, 3, 4, 0).flatten(0, 2),
}


def saved_as(layout, net):
    return {
        key: FROM_KRSC[layout](value).contiguous() if value.ndim == 5 else value
        for key, value in net.state_dict().items()
    }


def network(*channels):
    return torch.nn.ModuleList(spconv.SubMConv3d(a, b, 3) for a, b in itertools.pairwise(channels))


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize("layout", FROM_KRSC)
def test_each_layout_loads_and_is_saved_as_krsc(layout):
    """The first layer's shape tells the layout of the second, whose own does not."""
    trained, net = network(4, 6, 6), network(4, 6, 6)
    checkpoint = saved_as(layout, trained)
    net.load_state_dict(checkpoint)
    assert same_weights(net, trained) and net.state_dict()["0.weight"].shape == (6, 3, 3, 3, 4)
    assert checkpoint["0.weight"].shape == FROM_KRSC[layout](net[0].weight).shape  # the caller's dict is left alone


@pytest.mark.parametrize("layout", FROM_KRSC)
def test_a_loaded_layer_equals_conv3d_and_so_does_its_saved_copy(layout, tmp_path):
    dense = torch.nn.Conv3d(4, 6, (3, 1, 5), padding="same")
    loaded, reloaded = (spconv.SubMConv3d(4, 6, (3, 1, 5)) for _ in range(2))
    loaded.load_state_dict({"weight": FROM_KRSC[layout](dense.weight.movedim(1, -1)).contiguous(), "bias": dense.bias})
    torch.save(loaded.state_dict(), tmp_path / "layer.pt")
    reloaded.load_state_dict(torch.load(tmp_path / "layer.pt", weights_only=True))
    x = spconv.SparseConvTensor(torch.randn(150, 4), random_indices(150, (5, 6, 7)), [5, 6, 7], 2)
    want = dense(x.dense()).movedim(1, -1)[x.indices.long().unbind(1)]
    torch.testing.assert_close([loaded(x).features, reloaded(x).features], [want, want])


@pytest.mark.parametrize("shape", [(1, 1, 1, 4, 6), (1, 1, 1, 6, 4), (6, 1, 1, 1, 4), (4, 6)], ids=str)
def test_a_kernel_of_1_keeps_its_memory_in_any_layout(shape):
    layer, in_by_out = spconv.SubMConv3d(4, 6, 1, bias=False), torch.randn(4, 6)
    layer.load_state_dict({"weight": in_by_out.view(shape)})
    x = spconv.SparseConvTensor(torch.eye(4), torch.eye(4, dtype=torch.int32), [2] * 3, 2)
    assert torch.equal(layer(x).features, in_by_out)


@pytest.mark.parametrize("layout", ["RSCK", "RSKC"])
def test_where_all_sizes_are_equal_krsc_is_assumed_and_the_switch_decides(layout, monkeypatch):
    trained, net = network(3, 3), network(3, 3)
    net.load_state_dict(checkpoint := saved_as(layout, trained))
    assert torch.equal(net[0].weight, checkpoint["0.weight"])
    monkeypatch.setattr(constants, "SAVED_WEIGHT_LAYOUT", layout)
    net.load_state_dict(checkpoint)
    assert same_weights(net, trained)


def test_two_old_layouts_that_both_fit_are_not_guessed_between(monkeypatch):
    network(4, 6).load_state_dict(saved_as("RSCK", network(4, 6)))  # another checkpoint is no evidence
    trained, net = network(6, 6), network(6, 6)
    with pytest.raises(RuntimeError, match=r"0\.weight: .* may be RSCK.*SPCONV_SAVED_WEIGHT_LAYOUT"):
        net.load_state_dict(saved_as("RSKC", trained))
    monkeypatch.setattr(constants, "SAVED_WEIGHT_LAYOUT", "RSKC")
    net.load_state_dict(saved_as("RSKC", trained))
    assert same_weights(net, trained)


def test_a_weight_that_fits_no_layout_gets_pytorchs_error():
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.weight"):
        network(4, 6).load_state_dict(network(5, 6).state_dict())


@pytest.mark.parametrize("inputs", [4, 16])
def test_a_framework_that_converts_old_weights_itself_is_left_to_it(inputs, monkeypatch):
    def load(self, state, prefix, *rest):
        state[f"{prefix}weight"] = state[f"{prefix}weight"].movedim(-1, 0)
        torch.nn.Module._load_from_state_dict(self, state, prefix, *rest)

    monkeypatch.setattr(spconv.SparseModule, "_load_from_state_dict", load)
    old, layer = torch.randn(3, 3, 3, inputs, 16), spconv.SubMConv3d(inputs, 16, 3, bias=False)
    layer.load_state_dict({"weight": old})
    assert torch.equal(layer.weight, old.movedim(-1, 0))
