import os
import subprocess
import sys

import pytest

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

triangle = torch.tensor([[[-1, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1.0]]]).cuda(), torch.tensor([[0, 1, 2]]).cuda()
assert dr.rasterize(dr.RasterizeCudaContext("cuda"), *triangle, (4, 4))[0][..., 3].all()
subprocess.run([sys.executable, "-c", "import torch; print(torch.ones(1).cuda().device)"], check=True)
"""
ALLOCATOR, ATTENTION = "PYTORCH_HIP_ALLOC_CONF", "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"


def test_a_program_written_for_cuda_runs_on_the_cpu(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "any3d", "run", "--cpu", tmp_path / "program.py"]
    assert subprocess.check_output(command, text=True) == "cpu\n"


@pytest.mark.parametrize(
    ("hip", "own", "expected"),
    [
        ("None", {}, "None None"),
        ("'7.2.1'", {}, "1 max_split_size_mb:512"),
        ("'7.2.1'", {ATTENTION: "0", ALLOCATOR: "mine"}, "0 mine"),
        ("'7.2.1'", {"PYTORCH_ALLOC_CONF": "mine"}, "1 None"),
    ],
)
def test_rocm_gets_defaults_but_never_over_the_users_own(hip, own, expected, tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('it is not to be imported')")
    (tmp_path / "torch/version.py").write_text(f"cuda: Optional[str] = None\nhip: Optional[str] = {hip}\n")
    clean = {name: value for name, value in os.environ.items() if "TORCH" not in name}
    script = f"import os; print(os.getenv({ATTENTION!r}), os.getenv({ALLOCATOR!r}))"
    command = [sys.executable, "-m", "any3d", "run", "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, env=clean | own, text=True).strip() == expected
