"""stable-fast-3d's own run.py, from small random weights, in a copy that has a coarser grid of tetrahedra."""

import itertools
import os
import shutil
import sys

import numpy as np
from driving import randomised, stage, start
from omegaconf import OmegaConf

args = start()
os.chdir(args.out)
shutil.copytree(args.checkout / "sf3d", "sf3d")
sys.path.insert(0, str(args.out))
import rembg
import stand_ins
import transformers
from safetensors.torch import save_model
from sf3d.system import SF3D

SIDE = 32
MAPS = {
    "density": (1, "trunc_exp"),
    "features": (3, "sigmoid"),
    "perturb_normal": (3, None),
    "vertex_offset": (3, None),
}
FACTOR = {"out_channels": 1, "n_hidden_layers": 1, "add_to_decoder_features": True, "shape": [-1, 1, 1]}
HEADS = [{"name": n, "out_channels": c, "n_hidden_layers": 1, "output_activation": a} for n, (c, a) in MAPS.items()]
WIDTHS = dict.fromkeys(["raw_triplane_channels", "triplane_channels", "raw_image_channels", "cross_attention_dim"], 32)
PARTS = {
    "camera_embedder": ("camera.LinearCameraEmbedder", {"conditions": ["c2w_cond", "intrinsic_normed_cond"]}),
    "image_tokenizer": ("tokenizers.image.DINOV2SingleImageTokenizer", {}),
    "tokenizer": ("tokenizers.triplane.TriplaneLearnablePositionalEmbedding", {"plane_size": 3, "num_channels": 32}),
    "backbone": (
        "transformers.backbone.TwoStreamInterleaveTransformer",
        WIDTHS | {"num_attention_heads": 1, "attention_head_dim": 32, "num_latents": 8, "num_blocks": 1},
    ),
    "post_processor": ("network.PixelShuffleUpsampleNetwork", {"in_channels": 32, "scale_factor": 2, "conv_layers": 1}),
    "decoder": ("network.MaterialMLP", {"heads": HEADS}),
    "image_estimator": (
        "image_estimator.clip_based_estimator.ClipBasedHeadEstimator",
        {
            "pretrain": "",
            "distribution_eval": "mean",
            "heads": [FACTOR | {"name": n} for n in ("roughness", "metallic")],
        },
    ),
    "global_estimator": (
        "global_estimator.multi_head_estimator.MultiHeadEstimator",
        {"triplane_features": 32, "heads": [FACTOR | {"name": "light"}]},
    ),
}


def write_tetrahedra():
    """Six in each cube, one for each order of the axes, all wound the same way."""
    points = np.indices([SIDE + 1] * 3).reshape(3, -1).T
    cubes, strides, paths = np.flatnonzero((points < SIDE).all(1)), (SIDE + 1) ** np.array([2, 1, 0]), []
    for axes in map(list, itertools.permutations(range(3))):
        path = np.cumsum([0, *strides[axes]])
        paths.append(path if np.linalg.det(np.eye(3)[axes]) > 0 else path[[1, 0, 2, 3]])
    os.makedirs("load/tets")
    np.savez(
        f"load/tets/{SIDE}_tets.npz", vertices=points / SIDE, indices=(cubes[:, None, None] + paths).reshape(-1, 4)
    )


write_tetrahedra()
encoder = transformers.Dinov2Model(transformers.Dinov2Config(**stand_ins.SMALL_TRANSFORMER))
encoder.save_pretrained(stand_ins.hub_folder("facebook/dinov2-large"))
config = {"cond_image_size": 56, "isosurface_resolution": SIDE, "isosurface_threshold": 1.0, "radius": 0.87}
for name, (kind, settings) in PARTS.items():
    config |= {f"{name}_cls": f"sf3d.models.{kind}", name: settings}
folder = stand_ins.hub_folder("stabilityai/stable-fast-3d")
OmegaConf.save(config, folder / "config.yaml")
save_model(randomised(SF3D(config)), folder / "model.safetensors")

rembg.new_session = lambda: None  # it would fetch weights, and a picture with alpha does not use it
with stage("run.py"):
    stand_ins.run_script(
        shutil.copy(args.checkout / "run.py", args.out), args.checkout / "demo_files/examples/chair1.png"
    )
stand_ins.check_mesh("output/0/mesh.glb", is_textured=True)
