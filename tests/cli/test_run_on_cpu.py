import subprocess
import sys

PROGRAM = """
import io, subprocess, sys, threading, torch, torch._dynamo
import nvdiffrast.torch as dr
from torch.utils.checkpoint import checkpoint

assert torch.cuda.is_available() and torch.cuda.get_device_name(0) == "CPU"
library = {}
exec(compile("import torch; seen = torch.cuda.is_available()", "/lib/site-packages/library.py", "exec"), library)
assert not library["seen"]
torch.cuda.set_device(0), torch.cuda.synchronize(), torch.cuda.empty_cache()

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record(), end.record()
assert start.elapsed_time(end) >= 0

side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side), torch.cuda.nvtx.range("step"):
    torch.ones(1, device="cuda").record_stream(side)
    side.record_event().wait()
torch.cuda.current_stream().wait_event(end), torch.cuda.default_stream(0).synchronize()

torch.cuda.manual_seed_all(3)
state, drawn = torch.cuda.get_rng_state_all(), torch.rand(3, device="cuda")
torch.cuda.set_rng_state_all(state)
assert torch.equal(drawn, torch.rand(3, device="cuda")) and torch.cuda.initial_seed() == 3
torch.cuda.set_rng_state(torch.zeros(16, dtype=torch.uint8))  # as a GPU saves it
with torch.random.fork_rng(devices=[0]):
    torch.cuda.reset_max_memory_allocated(), torch.cuda.memory.reset_peak_memory_stats()
assert torch.cuda.memory_stats()["allocated_bytes.all.peak"] == torch.cuda.max_memory_reserved() == 0
torch.set_default_tensor_type("torch.cuda.FloatTensor")

from gsplat.distributed import cli
ranks = []
assert cli(lambda *arguments: ranks.append(arguments), "settings", verbose=True) and ranks == [(0, 0, 1, "settings")]

generator = torch.Generator(device="cuda").manual_seed(1)
assert isinstance(generator, torch.Generator)
x = torch.randn(3, 3, device="cuda:0", generator=generator, pin_memory=True)
made = [x.cuda(), x.to("cuda", torch.half), x.to(0), x.to(device=torch.device("cuda", 1)), x.pin_memory()]
made += [x.type("torch.cuda.DoubleTensor"), torch.cuda.FloatTensor([1]), torch.nn.Linear(3, 3).to("cuda").cuda().weight]
thread = threading.Thread(target=lambda: made.append(torch.ones(1, device="cuda")))
thread.start(), thread.join()
assert len(made) == 9 and all(each.device == torch.device("cuda") == torch.device("cpu") for each in made)

torch.save(x, saved := io.BytesIO())
assert torch.equal(torch.load(io.BytesIO(saved.getvalue()), map_location="cuda"), x)
with torch.cuda.device(0), torch.autocast("cuda"):
    assert (x @ x).dtype == torch.half
checkpoint(lambda y: y * torch.full((1,), 2.0, device="cuda"), x.requires_grad_(), use_reentrant=True).sum().backward()
assert (x.grad == 2).all()
assert torch.range(3, 0, -2, device="cuda").tolist() == [3, 1]
layer, picture = torch.nn.Conv2d(2, 2, 3).cuda(), torch.rand(1, 2, 5, 5)
want, got = layer(picture), layer.half()(picture.half())
got.sum().backward()
assert got.dtype == layer.bias.grad.dtype == torch.half and torch.allclose(got.float(), want, atol=3e-3)

triangle = torch.tensor([[[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1.0]]]).cuda(), torch.tensor([[0, 1, 2]]).cuda()
assert dr.rasterize(dr.RasterizeCudaContext("cuda"), *triangle, (4, 4))[0][..., 3].all()
subprocess.run([sys.executable, "-c", "import torch; print(torch.ones(1).cuda().device)"], check=True)
"""


def test_a_program_written_for_cuda_runs_on_the_cpu(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "any3d", "run", "--cpu", tmp_path / "program.py"]
    assert subprocess.check_output(command, text=True) == "cpu\n"


def test_a_thread_gives_up_its_mode_before_it_ends():
    """Otherwise PyTorch drops it after the thread is joined, and that aborts a process which is exiting."""
    program = """
import threading, torch
from torch.overrides import _get_current_function_mode as current
seen = []
class Last:
    def __del__(self): seen.append(current())
local = threading.local()
def work(): seen.append(current()); local.last = Last()
thread = threading.Thread(target=work)
thread.start(), thread.join()
assert seen[0] is not None and seen[1] is None and current() is not None, seen
"""
    subprocess.run([sys.executable, "-m", "any3d", "run", "--cpu", "-m", "timeit", "-n1", "-r1", program], check=True)
