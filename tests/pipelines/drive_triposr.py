"""TripoSR's own run.py, from small random weights."""

import os

import torch
from driving import randomised, stage, start
from omegaconf import OmegaConf

args = start()
os.chdir(args.out)
import stand_ins
import transformers
from tsr.system import TSR

PARTS = {
    "image_tokenizer": ("tokenizers.image.DINOSingleImageTokenizer", {}),
    "tokenizer": ("tokenizers.triplane.Triplane1DTokenizer", {"plane_size": 4, "num_channels": 32}),
    "backbone": (
        "transformer.transformer_1d.Transformer1D",
        {"in_channels": 32, "num_attention_heads": 1, "attention_head_dim": 32, "cross_attention_dim": 32},
    ),
    "post_processor": ("network_utils.TriplaneUpsampleNetwork", {"in_channels": 32, "out_channels": 8}),
    "decoder": ("network_utils.NeRFMLP", {"in_channels": 24, "n_neurons": 16, "n_hidden_layers": 2}),
    # The surface lies at a density of 25.
    "renderer": (
        "nerf_renderer.TriplaneNeRFRenderer",
        {"radius": 0.87, "density_activation": "exp", "density_bias": 3.2},
    ),
}

transformers.ViTConfig(**stand_ins.SMALL_TRANSFORMER).save_pretrained(stand_ins.hub_folder("facebook/dino-vitb16"))
config = {"cond_image_size": 64}
for name, (kind, settings) in PARTS.items():
    config |= {f"{name}_cls": f"tsr.models.{kind}", name: settings}
folder = stand_ins.hub_folder("stabilityai/TripoSR")
OmegaConf.save(config, folder / "config.yaml")
torch.save(randomised(TSR(config)).state_dict(), folder / "model.ckpt")

os.makedirs("output/0")  # it makes this only when it removes a background, which needs weights of its own
with stage("run.py"):
    stand_ins.run_script(args.checkout / "run.py", args.checkout / "examples/chair.png", "--no-remove-bg")
stand_ins.check_mesh("output/0/mesh.obj")
