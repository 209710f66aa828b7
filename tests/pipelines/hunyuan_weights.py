"""Small random weights for both releases of Hunyuan3D, whose code differs mainly in its names."""

import functools
import importlib
import json
import shutil

import diffusers
import stand_ins
import torch
import yaml
from driving import noise, randomised

VAE = {"num_latents": 64, "embed_dim": 8, "width": 32, "heads": 2, "num_decoder_layers": 1, "num_encoder_layers": 1}
VAE |= {"pc_size": 640, "pc_sharpedge_size": 640, "downsample_ratio": 20}
FLOW = {"in_channels": 8, "context_in_dim": 32, "hidden_size": 32, "num_heads": 1, "axes_dim": [32]}
FLOW |= {"depth": 1, "depth_single_blocks": 1}
ENCODER = {
    "type": "DinoImageEncoder",
    "kwargs": {"config": stand_ins.SMALL_TRANSFORMER | {"patch_size": 14}, "image_size": 56},
}


def shape_weights(package, folder):
    """Writes the config, and gives the state of each model."""
    entries = {
        "model": ("models.denoisers.hunyuan3ddit.Hunyuan3DDiT", FLOW),
        "vae": ("models.autoencoders.ShapeVAE", VAE),
        "conditioner": ("models.conditioner.SingleImageEncoder", {"main_image_encoder": ENCODER}),
        "scheduler": ("schedulers.FlowMatchEulerDiscreteScheduler", {}),
        "image_processor": ("preprocessors.ImageProcessorV2", {}),
    }
    config = {name: {"target": f"{package}.{kind}", "params": params} for name, (kind, params) in entries.items()}
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    make = importlib.import_module(f"{package}.pipelines").instantiate_from_config
    models = {name: randomised(make(config[name])) for name in ("model", "vae", "conditioner")}
    decoder = models["vae"].geo_decoder
    field = functools.partial(decoder, latents=noise("latents", 1, 64, 32))
    stand_ins.give_a_surface(decoder.query_proj, decoder.cross_attn_decoder.attn.c_proj, decoder.output_proj, field)
    return {name: model.cpu().state_dict() for name, model in models.items()}


def write_painter(modules, folder, wrap):
    """The published folder holds the code of its UNet, which is also in the repository. `wrap` makes that UNet."""
    blocks = {
        "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    }
    parts = stand_ins.image_diffusion(4, **blocks)
    diffusers.StableDiffusionPipeline(**parts, safety_checker=None, requires_safety_checker=False).save_pretrained(
        folder
    )
    for path in modules.glob("*.py"):
        shutil.copy(path, folder / "unet")
    torch.save(wrap(parts["unet"]).state_dict(), folder / "unet/diffusion_pytorch_model.bin")
    index = json.loads((folder / "model_index.json").read_text())
    del index["image_encoder"], index["requires_safety_checker"]
    (folder / "model_index.json").write_text(json.dumps(index | {"unet": ["modules", "UNet2p5DConditionModel"]}))


def check_what_else_calls_us(pipeline):
    """The dual extractor on a grid with NaNs, and the encoder's farthest points."""
    pipeline.vae.enable_flashvdm_decoder(mc_algo="dmc")
    latents = noise("latents", 1, 64, 8).to(pipeline.dtype)
    with torch.no_grad():
        mesh = pipeline.vae.latents2mesh(
            pipeline.vae(latents), bounds=1.01, mc_level=0, num_chunks=8000, octree_resolution=128
        )[0]
        assert len(mesh.mesh_f) > 500
        encoded = pipeline.vae.encode(noise("surface", 2, 1280, 6).to(pipeline.dtype))
    assert encoded.shape == (2, 64, 8) and encoded.isfinite().all()
