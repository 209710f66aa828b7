"""A folder of random weights that TRELLIS.2 takes for its published one, and a folder to run its scripts in.

Left wholly to chance, the decoders would fill the cube. So the structure decoder is set to keep as many tokens as a
real object has, and each of those is subdivided into a rough plate, with a few holes and fins.
"""

import json

import torch
import transformers
from driving import ON_GPU, noise, randomised
from safetensors.torch import save_file

TOKENS = 3200 if ON_GPU else 12
SMALL_FLOW = {"model_channels": 48, "cond_channels": 32, "num_blocks": 1, "num_heads": 1}
SMALL_VAE = {"model_channels": [16] * 5, "num_blocks": [1, 0, 0, 0, 0], "use_fp16": False}
STRUCTURE_DECODER = {"out_channels": 1, "latent_channels": 8, "num_res_blocks": 2, "use_fp16": ON_GPU}
STRUCTURE_DECODER |= {"channels": [512, 128, 32] if ON_GPU else [8, 8, 8]}
LARGE_DINO = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
SMALL_DINO = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
SAMPLER = {
    "name": "FlowEulerGuidanceIntervalSampler",
    "args": {"sigma_min": 1e-5},
    "params": {"steps": 12 if ON_GPU else 2, "guidance_strength": 1.5, "guidance_interval": [0.6, 1.0], "rescale_t": 3},
}
# The background remover's code comes only with its weights, so this takes its place.
MATTING = """
import torch, transformers

class Config(transformers.PretrainedConfig):
    model_type = "matting"

class Model(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.layer = torch.nn.Conv2d(3, 1, 1)

    def forward(self, pictures):
        return [self.layer(pictures)]
"""


def published(checkout, file, part, small, **more):
    entry = json.loads((checkout / "configs" / f"{file}.json").read_text())["models"][part]
    return {"name": entry["name"], "args": entry["args"] | more | ({} if ON_GPU else small)}


def architectures(checkout):
    flows = {
        "structure_flow": "ss_flow_img_dit_1_3B_64_bf16",
        "shape_flow": "slat_flow_img2shape_dit_1_3B_512_bf16_ft1024",
        "texture_flow": "slat_flow_imgshape2tex_dit_1_3B_512_bf16_ft1024",
    }
    dtype = "bfloat16" if ON_GPU else "float32"
    found = {
        name: published(checkout, f"gen/{file}", "denoiser", SMALL_FLOW, dtype=dtype) for name, file in flows.items()
    }
    for kind, part in ("shape", "encoder"), ("shape", "decoder"), ("tex", "decoder"):
        found[f"{kind}_{part}"] = published(checkout, f"scvae/{kind}_vae_next_dc_f16c32_fp16_ft_512", part, SMALL_VAE)
    return found | {"structure_decoder": {"name": "SparseStructureDecoder", "args": STRUCTURE_DECODER}}


def tame(name, model):
    if name == "structure_decoder":
        pooled = torch.nn.functional.max_pool3d(model(noise("structure", 1, 8, 16, 16, 16)), 2)
        model.out_layer[-1].bias -= pooled.flatten().topk(TOKENS).values[-1]
    if name == "shape_decoder":
        for level in model.blocks[:-1]:
            level[-1].to_subdiv.weight *= 1e-3
            level[-1].to_subdiv.bias[:] = torch.tensor([5] * 4 + [-5] * 4)
        model.output_layer.weight[:3] *= 0.2
        model.output_layer.bias[3:6] = torch.tensor([-3, -3, 3])


@torch.no_grad()
def write_weights(checkout, folder):
    from trellis2 import models

    (folder / "matting").mkdir(parents=True)
    for name, entry in architectures(checkout).items():
        with torch.device("cuda"):
            model = randomised(getattr(models, entry["name"])(**entry["args"]))
        tame(name, model)
        weights = {key: value.detach().contiguous().cpu() for key, value in model.named_parameters()}
        save_file(weights, folder / f"{name}.safetensors")
        (folder / f"{name}.json").write_text(json.dumps(entry))
    with torch.device("cuda"):
        dino = transformers.DINOv3ViTConfig(num_register_tokens=4, **LARGE_DINO if ON_GPU else SMALL_DINO)
        transformers.DINOv3ViTModel(dino).save_pretrained(folder / "dino")
    classes = {"AutoConfig": "matting.Config", "AutoModelForImageSegmentation": "matting.Model"}
    (folder / "matting/config.json").write_text(json.dumps({"model_type": "matting", "auto_map": classes}))
    (folder / "matting/matting.py").write_text(MATTING)
    layer = {"layer.weight": 0.1 * noise("matting", 1, 3, 1, 1).cpu(), "layer.bias": torch.tensor([5.0])}
    save_file(layer, folder / "matting/model.safetensors", {"format": "pt"})

    texturing = {"tex_slat_flow_model_1024": "texture_flow", "tex_slat_decoder": "tex_decoder"}
    generating = {
        "sparse_structure_flow_model": "structure_flow",
        "sparse_structure_decoder": "structure_decoder",
        "shape_slat_flow_model_512": "shape_flow",
        "shape_slat_flow_model_1024": "shape_flow",
        "shape_slat_decoder": "shape_decoder",
    }
    settings = {f"{part}_sampler": SAMPLER for part in ("sparse_structure", "shape_slat", "tex_slat")}
    settings |= {f"{part}_slat_normalization": {"mean": [0.0] * 32, "std": [1.0] * 32} for part in ("shape", "tex")}
    settings["image_cond_model"] = {"name": "DinoV3FeatureExtractor", "args": {"model_name": str(folder / "dino")}}
    settings["rembg_model"] = {"name": "BiRefNet", "args": {"model_name": str(folder / "matting")}}
    for file, more in ("texturing_pipeline", {"shape_slat_encoder": "shape_encoder"}), ("pipeline", generating):
        (folder / f"{file}.json").write_text(json.dumps({"args": settings | {"models": texturing | more}}))
