import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from any3d.runtime.devices import backends
from any3d.runtime.memory import rows_allocator


@pytest.mark.parametrize("row", [(), (0,), (5,), (3, 1, 7)], ids=str)
def test_allocated_rows_are_laid_out_as_by_pytorch(device, row):
    new = rows_allocator(row, torch.float16, device)
    for rows in (3, 0, 1, 200_000):
        got, want = new(rows), torch.empty(rows, *row, dtype=torch.float16, device=device)
        assert (got.shape, got.stride(), got.dtype, got.device) == (want.shape, want.stride(), want.dtype, want.device)
        assert got.untyped_storage().nbytes() == want.nbytes
        assert not backends[device].poisons or got.isnan().all()


def test_a_tracer_sees_rows_being_allocated():
    new = rows_allocator((2,), torch.float32, torch.device("cpu"))
    traced = make_fx(lambda x: new(3).copy_(x))(torch.zeros(3, 2))
    ones, twos = traced(torch.ones(3, 2)), traced(torch.full((3, 2), 2.0))
    assert (ones.sum(), twos.sum()) == (6, 12)  # a hidden allocation would be one constant that both calls share
