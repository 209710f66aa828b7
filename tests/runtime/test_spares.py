import pytest
import torch

from any3d.runtime import allocator, spares


class Counted:
    def __init__(self, size):
        self.launches, self.cleared, self.is_default_stream = 0, 0, True
        self.new = spares.with_spares(lambda: torch.ones(4), self.clear, size, lambda: self.is_default_stream)

    def clear(self, *buffers):
        self.launches += 1
        for buffer in buffers:
            if buffer is not None:
                buffer.zero_()
                self.cleared += 1


@pytest.fixture(autouse=True)
def none_kept():
    spares.drop_spares()


@pytest.mark.parametrize(("size", "launches"), [(16, 3), (2**20, 3), (2**20 + 1, 13)])
def test_small_buffers_share_a_launch_and_no_memory(size, launches):
    counted = Counted(size)
    buffers = [counted.new() for _ in range(13)]
    assert counted.launches == launches and not torch.stack(buffers).any()
    assert len({buffer.data_ptr() for buffer in buffers}) == 13


def test_no_spare_is_made_or_used_on_another_stream_or_in_inference_mode():
    counted = Counted(16)
    with torch.inference_mode():
        counted.new(), counted.new()
    assert not counted.new().is_inference() and counted.launches == 3
    counted.is_default_stream = False
    counted.new(), counted.new()
    assert counted.launches == 5


def test_the_spares_of_all_plans_are_bounded():
    for counted in [Counted(2**19) for _ in range(20)]:
        counted.new(), counted.new()
    assert 0 < sum(len(kept) for kept, _ in spares._stocks.values()) * 2**19 <= 2**23


@pytest.mark.parametrize(("plans", "size"), [(2, 960_000), (3, 2**20), (4, 2**19), (40, 2**16)])
def test_plans_whose_spares_do_not_all_fit_waste_little(plans, size):
    step = [Counted(size) for _ in range(plans)]
    for _ in range(100):
        assert not any(counted.new().any() for counted in step)
    assert sum(counted.cleared for counted in step) < 1.15 * 100 * plans
    assert sum(counted.launches for counted in step) < 100 * plans


def test_a_plan_gets_the_room_of_one_that_is_no_longer_used():
    former, counted = Counted(2**20), Counted(2**20)
    former.new(), former.new()
    for _ in range(600):
        counted.new()
    assert counted.launches < 200


def test_each_buffer_is_clear_however_it_was_made(device, monkeypatch):
    monkeypatch.setattr("any3d.runtime.backend.Backend.is_default_stream", lambda self: True)
    new = allocator((1001,), torch.int32, device, zeroed=True)
    for _ in range(20):
        assert new().add_(1).sum() == 1001
