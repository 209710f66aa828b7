"""Small random models, in the places where programs look for published ones. Import it before any of Hugging Face's."""

import json
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
import trimesh
from driving import randomised

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": os.path.abspath("hub"), "HY3DGEN_MODELS": os.getcwd()}
SMALL_TRANSFORMER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}


def hub_folder(repository):
    """The folder of the hub's cache from which that repository is read."""
    root, commit = Path(os.environ["HF_HOME"], "hub", "models--" + repository.replace("/", "--")), "0" * 40
    (root / "refs").mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text(commit)
    (folder := root / "snapshots" / commit).mkdir(parents=True, exist_ok=True)
    return folder


def run_script(path, *arguments):
    sys.argv = [str(each) for each in (path, *arguments)]
    sys.path.insert(0, os.path.dirname(path))
    return runpy.run_path(str(path), run_name="__main__")


@torch.no_grad()
def give_a_surface(first, attention, last, field):
    """Makes a random decoder of points smooth, nearly deaf to its latents, and above zero in a third of the cube."""
    first.weight[:, 3:] = 0  # the Fourier features
    attention.weight *= 1e-2
    values = field(2 * torch.rand(1, 4000, 3, device="cuda") - 1).flatten()
    last.bias -= values.quantile(2 / 3)
    for each in last.parameters():
        each *= 10 / values.std()


def image_diffusion(in_channels, **unet):
    """The parts of a Stable Diffusion pipeline, by the names of its arguments."""
    import diffusers
    import transformers

    with open("vocab.json", "w") as vocabulary, open("merges.txt", "w") as merges:
        json.dump({"<|startoftext|>": 0, "<|endoftext|>": 1, "!": 2}, vocabulary)
        merges.write("#version: 0.2\n")
    text = transformers.CLIPTextConfig(**SMALL_TRANSFORMER | {"hidden_size": 1024, "vocab_size": 3})
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    sizes = {"layers_per_block": 1, "norm_num_groups": 4, "cross_attention_dim": 1024, "attention_head_dim": 1}
    sizes |= {"block_out_channels": [64, 64], "sample_size": 64, "time_embedding_dim": 1280}
    sizes |= {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    return {
        "vae": randomised(diffusers.AutoencoderKL(**blocks, block_out_channels=[8] * 4, norm_num_groups=4)),
        "text_encoder": transformers.CLIPTextModel(text),
        "tokenizer": transformers.CLIPTokenizer("vocab.json", "merges.txt", model_max_length=77),
        "unet": diffusers.UNet2DConditionModel(in_channels=in_channels, **sizes | unet),
        "scheduler": diffusers.DDIMScheduler(clip_sample=False, steps_offset=1),
        "feature_extractor": transformers.CLIPImageProcessor(),
    }


def check_mesh(path, is_textured=False):
    mesh = trimesh.load(path, force="mesh", process=False)
    print(f"== {os.path.basename(path)}: {len(mesh.faces)} faces")
    assert len(mesh.faces) > 500 and np.isfinite(mesh.vertices).all()
    if is_textured:
        material = mesh.visual.material
        assert (
            np.asarray((getattr(material, "baseColorTexture", None) or material.image).convert("RGB")).std((0, 1)).min()
            > 1
        )
