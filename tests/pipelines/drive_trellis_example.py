"""TRELLIS's own example.py, as it is, in a folder where the name of the model on the hub is a path to random weights.

Its videos and the views that it bakes from are made small from outside on the CPU, where they would take hours.
"""

import functools
import json
import os
import runpy
import shutil

import imageio
import numpy as np
import torch
import trimesh
from driving import ON_GPU, noise, randomised, stage, start
from safetensors.torch import save_file

SMALL = {} if ON_GPU else {"model_channels": 256, "num_blocks": 1, "num_heads": 4, "use_fp16": False}
MODELS = {
    "sparse_structure_flow_model": "generation/ss_flow_img_dit_L_16l8_fp16",
    "slat_flow_model": "generation/slat_flow_img_dit_L_64l8p2_fp16",
    "sparse_structure_decoder": "vae/ss_vae_conv3d_16l8_fp16",
    "slat_decoder_gs": "vae/slat_vae_enc_dec_gs_swin8_B_64l8_fp16",
    "slat_decoder_rf": "vae/slat_vae_dec_rf_swin8_B_64l8_fp16",
    "slat_decoder_mesh": "vae/slat_vae_dec_mesh_swin8_B_64l8_fp16",
}
VOXELS = 8000 if ON_GPU else 60
SAMPLER = {
    "name": "FlowEulerGuidanceIntervalSampler",
    "args": {"sigma_min": 1e-5},
    "params": {"steps": 2, "cfg_strength": 0.5, "cfg_interval": [0.5, 1.0], "rescale_t": 3},
}
# DINOv2's code is fetched with its weights, so this takes its place in the cache of torch.hub.
IMAGE_ENCODER = """
import torch

class Patches(torch.nn.Conv2d):
    def forward(self, pictures, is_training):
        return {"x_prenorm": super().forward(pictures).flatten(2).mT}

def dinov2_vitl14_reg(pretrained):
    return Patches(3, 1024, 14, 14)
"""


@torch.no_grad()
def write_weights(folder):
    folder.mkdir(parents=True)
    for name, file in MODELS.items():
        parts = json.loads((args.checkout / f"configs/{file}.json").read_text())["models"]
        entry, is_dense_decoder = parts.get("decoder") or parts["denoiser"], name == "sparse_structure_decoder"
        entry["args"] |= {"channels": [8, 8, 8], "use_fp16": False} if is_dense_decoder and SMALL else SMALL
        model = randomised(getattr(models, entry["name"])(**entry["args"]))
        if is_dense_decoder:  # left to chance, it would fill half the cube
            model.out_layer[-1].bias -= model(noise("structure", 1, 8, 16, 16, 16)).flatten().topk(VOXELS).values[-1]
        save_file(
            {key: value.contiguous().cpu() for key, value in model.state_dict().items()}, folder / f"{name}.safetensors"
        )
        (folder / f"{name}.json").write_text(json.dumps(entry))
    settings = {"models": {name: name for name in MODELS}, "image_cond_model": "dinov2_vitl14_reg"}
    settings |= {"sparse_structure_sampler": SAMPLER, "slat_sampler": SAMPLER}
    settings["slat_normalization"] = {"mean": [0.0] * 8, "std": [1.0] * 8}
    (folder / "pipeline.json").write_text(json.dumps({"args": settings}))


args = start()
os.chdir(args.out)
os.environ["SPCONV_ALGO"] = "native"
from trellis import models
from trellis.utils import postprocessing_utils, render_utils

write_weights(args.out / "microsoft/TRELLIS-image-large")
torch.hub.set_dir(args.out / "hub")
(encoder := args.out / "hub/facebookresearch_dinov2_main").mkdir(parents=True)
(encoder / "hubconf.py").write_text(IMAGE_ENCODER)
shutil.copytree(args.checkout / "assets/example_image", "assets/example_image")
if not ON_GPU:
    render_utils.render_video = functools.partial(render_utils.render_video, resolution=128, num_frames=4)
    postprocessing_utils.render_multiview = lambda sample, **sizes: render_utils.render_multiview(sample, 128, 10)

with stage("example.py"):
    runpy.run_path(str(args.checkout / "example.py"), run_name="__main__")
first, last = (
    {kind: imageio.get_reader(f"sample_{kind}.mp4").get_data(i) for kind in ("gs", "rf", "mesh")} for i in (0, 2)
)
moves = {kind: np.abs(first[kind].astype(int) - last[kind]).max() > 64 for kind in first}
assert moves == {"gs": True, "rf": False, "mesh": True} and first["rf"].std() > 0  # the word "Unsupported"
assert len(trimesh.load("sample.glb", force="mesh").faces) and len(trimesh.load("sample.ply").vertices)
