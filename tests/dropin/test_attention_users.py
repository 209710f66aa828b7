"""Libraries that change what they do once flash_attn and xformers can be imported."""

import os
import subprocess
import sys

import pytest
import torch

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
