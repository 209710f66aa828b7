"""The way round PyTorch's tall matrix products, against a planted fault."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from any3d.patches import split_products, tall_products
from any3d.runtime.torch_build import TorchBuild

# In the device's own kernels, as on gfx1201: the rows past 2^19 of a float32 product are never written.
PLANT = """
import torch, warnings
warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
def mm(left, right):
    out = torch.mm(left, right, out=left.new_empty(len(left), right.shape[1]))
    if out.dtype == torch.float32:
        out[2**19 :] = 0
    return out
planted = torch.library.Library("aten", "IMPL")
planted.impl("mm", mm, KEY), planted.impl("addmm", lambda bias, left, right: mm(left, right) + bias, KEY)
"""
LAYER = """
layer, rows = torch.nn.Linear(8, 7).to(DEVICE), torch.rand(600_000, 8, device=DEVICE, requires_grad=True)
(out := layer(rows)).sum().backward()
print(torch.allclose(out[-9:], layer(rows[-9:]), atol=1e-5) and torch.allclose(rows.grad[-1], rows.grad[0]), flush=True)
"""
DOCTOR = "from any3d.cli.doctor.worker import run_check; print(run_check('PyTorch: tall matmul', DEVICE)['status'])"
ENABLED = "from any3d.dropin import install_finder; install_finder()\n"


def test_after_the_doctor_finds_the_fault_run_and_enable_work_round_it_and_say_so_once(fast_device, tmp_path):
    planted = f"KEY, DEVICE = {fast_device.type.upper()!r}, '{fast_device}'" + PLANT

    def python(*arguments, **variables):
        environment = os.environ | {"ANY3D_CACHE": str(tmp_path)} | variables
        run = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout.split(), run.stderr.count("computed in parts")

    run = "-m", "any3d", "run", "-c"
    assert python("-c", planted + LAYER + DOCTOR) == (["False", "NOTE"], 0)
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {planted + LAYER!r}])"
    assert python(*run, planted + LAYER + child) == (["True", "True"], 1)
    assert python("-c", ENABLED + planted + LAYER) == (["True"], 1)
    assert python(*run, planted + LAYER, ANY3D_SPLIT_PRODUCTS="0") == (["False"], 0)


def test_other_machines_import_pytorch_untouched(tmp_path):
    script = "import sys, torch; print(type(torch.__loader__).__name__, 'any3d.patches.split_products' in sys.modules)"
    environment = os.environ | {"ANY3D_CACHE": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-m", "any3d", "run", "-c", script], env=environment, text=True)
    assert output == "SourceFileLoader False\n"


@pytest.mark.parametrize(
    ("arch", "answer", "probes", "splits"),
    [("gfx1100", "wrong", 0, 0), ("gfx1201", "right", 1, 0), ("gfx1201", "wrong", 1, 2), ("gfx1200", "", 2, 2)],
)
def test_an_rdna4_card_is_probed_once_without_the_doctor(arch, answer, probes, splits, monkeypatch, tmp_path):
    started = []
    monkeypatch.setenv("ANY3D_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="card", gcnArchName=arch))
    monkeypatch.setattr(tall_products, "_PROBE", f"open({str(tmp_path / 'log')!r}, 'a').write('x'); print({answer!r})")
    monkeypatch.setattr(tall_products, "_split_from_now_on", started.append)
    (tmp_path / "log").touch()
    for _ in range(2):
        tall_products._look_at_gpus(TorchBuild("2.9.1", "7.2", ""))
    assert (len((tmp_path / "log").read_text()), len(started)) == (probes, splits)


@pytest.mark.parametrize("sizes", [(23, 3, 4), (3, 23, 4), (3, 4, 23), (11, 12, 13), (23, 0, 2)])
def test_every_form_of_product_is_the_same_in_parts(sizes, fast_device, monkeypatch):
    rows, inner, columns = sizes
    left, right, addend = (
        torch.randn(2, *shape, device=fast_device) for shape in ((rows, inner), (inner, columns), (rows, columns))
    )

    def results():
        leaves = [each.clone().requires_grad_() for each in (left, right, addend)]
        a, b, c = leaves
        values = [a @ b, a[0] @ b[0], torch.addmm(c[0, 0], a[0], b[0], beta=2, alpha=3), torch.baddbmm(c, a, b)]
        gradients = torch.autograd.grad(sum(value.square().sum() for value in values), leaves)
        with torch.inference_mode():
            values += [addend[0].clone().addmm_(left[0], right[0]), (addend * torch.nan).baddbmm_(left, right, beta=0)]
            values.append(torch.mm(left[0], right[0], out=left.new_empty(0)))
        return [*values, *gradients]

    whole, parts = results(), []
    multiply = split_products._multiply
    monkeypatch.setattr(split_products, "_LONGEST", 5)
    monkeypatch.setattr(split_products, "_multiply", lambda *arguments: parts.append(multiply(*arguments)))
    splitting = split_products.register()
    try:
        torch.testing.assert_close(results(), whole, rtol=1e-4, atol=1e-3)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            torch.ones(9, 2) @ torch.ones(3, 2)
    finally:
        del splitting
    assert len(parts) > 10
