"""Libraries that change what they do once flash_attn and xformers can be imported."""

import json
import os
import re
import subprocess
import sys

import pytest
import torch

from amd.toolchains import library_of

SMALL_MODELS = """
import sys, torch, diffusers, transformers
from diffusers.models.attention_processor import XFormersAttnProcessor
from diffusers.utils import is_xformers_available
torch.manual_seed(0)
torch.set_grad_enabled(False)
device, ids = sys.argv[2], torch.randint(50, (2, 9))
sizes = dict(vocab_size=50, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=4)
text = transformers.LlamaModel(transformers.LlamaConfig(**sizes))(ids).last_hidden_state
blocks = dict(down_block_types=["CrossAttnDownBlock2D"], up_block_types=["CrossAttnUpBlock2D"], block_out_channels=[32])
unet = diffusers.UNet2DConditionModel(**blocks, layers_per_block=1, cross_attention_dim=32).to(device)
if is_xformers_available() and device == "cpu":  # diffusers only enables it on a GPU
    unet.set_attn_processor(XFormersAttnProcessor())
elif is_xformers_available():
    unet.enable_xformers_memory_efficient_attention()
image = unet(torch.randn(2, 4, 8, 8).to(device), 3, text.to(device), encoder_attention_mask=(ids > 9).to(device)).sample
torch.save([type(next(iter(unet.attn_processors.values()))).__name__, text, image], sys.argv[1])
"""
DINOV2 = """
import sys, torch
from dinov2.hub.backbones import dinov2_vits14_reg
from dinov2.layers.attention import XFORMERS_AVAILABLE
torch.manual_seed(0)
model = dinov2_vits14_reg(pretrained=False).to(sys.argv[2])
features = model.forward_features(torch.randn(2, 3, 98, 98).to(sys.argv[2]))
torch.save([XFORMERS_AVAILABLE, features["x_prenorm"]], sys.argv[1])
"""


def without_and_with_us(script, device, folder, *paths):
    paths = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    (folder / "script.py").write_text(script)
    for name, launcher in (("plain", []), ("served", ["-m", "any3d", "run"])):
        command = [sys.executable, *launcher, folder / "script.py", folder / name, str(device)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths, "NVIDIA_TF32_OVERRIDE": "0"}, check=True)
        yield torch.load(folder / name)


def test_transformers_and_diffusers_give_the_same_results(fast_device, tmp_path):
    plain, served = without_and_with_us(SMALL_MODELS, fast_device, tmp_path)
    assert served[0] == "XFormersAttnProcessor"
    torch.testing.assert_close(served[1:], plain[1:])


@pytest.mark.skipif("ANY3D_DINOV2" not in os.environ, reason="set ANY3D_DINOV2 to a clone of facebookresearch/dinov2")
def test_dinov2_gives_the_same_features(fast_device, tmp_path):
    plain, served = without_and_with_us(DINOV2, fast_device, tmp_path, os.environ["ANY3D_DINOV2"])
    assert served[0]
    torch.testing.assert_close(served[1], plain[1])


WORKING = """
import torch
def flash_attn_func(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)
"""


@pytest.mark.parametrize(
    ("original", "only", "is_ours"),
    [
        (WORKING, "", False),
        (WORKING, "flash_attn", True),
        ("flash_attn_func = lambda q, k, v: v", "", True),
        ("import os; os.abort()", "", True),
    ],
    ids=["working", "working but overridden", "a stub", "crashing"],
)
def test_an_installed_original_is_left_alone_only_if_it_works(original, only, is_ours, tmp_path):
    (tmp_path / "flash_attn.py").write_text(original)
    (tmp_path / "script.py").write_text("import flash_attn; print(flash_attn.__file__)")
    environment = os.environ | {"ANY3D_ONLY": only, "ANY3D_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "any3d", "run", tmp_path / "script.py"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert ("dropin" in run.stdout) == is_ours


PROBES = r"""
import importlib.metadata, json, re, sys, torch
from unittest import mock
sys.modules["kernels"] = None  # the environment's is too new for the old releases, which can do without
from transformers import CLIPTextModel, LlamaModel, utils
with mock.patch("torch.cuda.is_available", lambda: True), mock.patch("torch.version.hip", "7.2"):
    probes = {name: getattr(utils.import_utils, name) for name in dir(utils.import_utils) if "is_flash_attn" in name}
    for probe in (*probes.values(), utils.is_torch_cuda_available):
        getattr(probe, "cache_clear", list)()
    answers = {name: probe() for name, probe in probes.items() if re.search(r"(\d_available|2_10)$", name)}
listed = sorted(each.name for each in importlib.metadata.distributions())
print(json.dumps([answers, listed, "flash_attn" in sys.modules]))
"""


@pytest.mark.parametrize("release", ["4.51", "4.57", "5.0", "5.5", "newest"])
def test_transformers_takes_flash_attn_for_absent(release):
    folder = "" if release == "newest" else library_of(f"transformers{release}").parent
    run = subprocess.run(
        [sys.executable, "-m", "any3d", "run", "-c", PROBES],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    answers, listed, was_imported = json.loads(run.stdout)
    assert "is_flash_attn_2_available" in answers and not any(answers.values()) and not was_imported
    assert not {"any3d-served", "flash-attn", "xformers"} & set(listed)


def test_diffusers_takes_flash_attn_for_absent():
    from diffusers.utils import is_flash_attn_available

    assert not is_flash_attn_available()


def test_comfyui_is_told_that_nothing_is_compiled():
    import xformers

    assert xformers._has_cpp_library is False


@pytest.mark.skipif("ANY3D_COMFYUI" not in os.environ, reason="set ANY3D_COMFYUI to a clone, in its environment")
@pytest.mark.parametrize("option", [[], ["--use-split-cross-attention"], ["--use-pytorch-cross-attention"]])
def test_comfyui_chooses_the_same_attention(option, tmp_path):
    """It never takes xformers on the CPU, so a custom node also asks what it would do on a GPU."""
    (tmp_path / "custom_nodes").mkdir()
    (tmp_path / "custom_nodes/probe.py").write_text(COMFYUI_NODE)
    arguments = [
        "main.py",
        "--cpu",
        "--quick-test-for-ci",
        "--disable-api-nodes",
        "--base-directory",
        tmp_path,
        *option,
    ]
    answers = []
    for launcher in ([], ["-m", "any3d", "run"]):
        command = [sys.executable, *launcher, *arguments]
        run = subprocess.run(command, cwd=os.environ["ANY3D_COMFYUI"], capture_output=True, text=True, check=True)
        answers.append(re.findall(r"Using .*attention.*|choice: .*", run.stdout + run.stderr))
    assert answers[0] == answers[1] and len(answers[0]) >= 2


COMFYUI_NODE = """
import comfy.model_management as managing, comfy.ldm.modules.attention as attention
state, managing.cpu_state = managing.cpu_state, managing.CPUState.GPU
print("choice:", attention.optimized_attention.__name__, managing.xformers_enabled(), managing.xformers_enabled_vae())
managing.cpu_state, NODE_CLASS_MAPPINGS = state, {}
"""


@pytest.fixture
def original(tmp_path):
    """Installs a flash_attn with metadata, and runs a statement beside it under `any3d run`."""
    (info := tmp_path / "flash_attn-2.8.3.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: flash_attn\nVersion: 2.8.3\n")

    def run(text, **variables):
        if not (tmp_path / "flash_attn.py").exists():
            (tmp_path / "flash_attn.py").write_text(text + WORKING)
        script = (
            "import importlib.metadata as m, flash_attn as f; print(m.version('flash_attn'), 'dropin' in f.__file__)"
        )
        environment = os.environ | {"ANY3D_CACHE": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-m", "any3d", "run", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return run


def test_an_original_that_needs_a_setting_is_tried_again_with_it(original):
    text = "import os; os.environ['FLASH_ATTENTION_TRITON_AMD_ENABLE']"
    assert [original(text), original(text, FLASH_ATTENTION_TRITON_AMD_ENABLE="TRUE")] == ["0 True", "2.8.3 False"]


def test_a_full_gpu_gives_no_lasting_verdict(original):
    text = "import os; assert not os.getenv('FULL'), 'HIP out of memory'"
    assert [original(text, FULL="1"), original(text)] == ["0 True", "2.8.3 False"]
