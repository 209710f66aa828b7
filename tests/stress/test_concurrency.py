"""Each family on a side stream and from several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from any3d.runtime.cpu import CpuBackend
from any3d.runtime.devices import serving
from stress.steps import STEPS, assert_same, families


def together(steps):
    """The results of each step, which a thread of its own repeats."""
    start = threading.Barrier(len(steps))

    def repeat(step):
        start.wait()
        return [step() for _ in range(5)]

    with ThreadPoolExecutor(len(steps)) as pool:
        return list(pool.map(repeat, steps))


def assert_each_is_as_if_alone(steps):
    for step, results in zip(steps, together(steps), strict=True):
        want = step()
        for got in results:
            assert_same(got, want)


@families
def test_threads_do_not_disturb_each_other(family, fast_device):
    assert_each_is_as_if_alone([STEPS[family](fast_device, size) for size in (1, 2, 3, 8)])


@families
def test_threads_may_share_their_inputs_and_be_the_first_to_load_a_kernel(family):
    with serving(cpu := torch.device("cpu"), CpuBackend()):
        assert_each_is_as_if_alone([STEPS[family](cpu)] * 4)


@families
def test_no_work_leaves_a_side_stream(family, gpu):
    """The default stream is asleep, so whatever went there would come too late."""
    other, step, side = STEPS[family](gpu, 4), STEPS[family](gpu, 4), torch.cuda.Stream()
    want = step()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        other()  # fills this stream's pool with wrong values, so that no later allocation waits for the device
    torch.cuda._sleep(1_000_000_000)
    with torch.cuda.stream(side):
        got = [value.cpu() for value in step()]
    torch.cuda.synchronize()
    assert_same(got, want)


@families
def test_threads_may_each_have_a_stream(family, gpu):
    def on_its_own_stream(step):
        stream = torch.cuda.Stream()

        def run():
            with torch.cuda.stream(stream):
                return [value.cpu() for value in step()]

        return run

    steps = [on_its_own_stream(STEPS[family](gpu, size)) for size in (1, 10, 30, 100)]
    torch.cuda.synchronize()
    assert_each_is_as_if_alone(steps)
