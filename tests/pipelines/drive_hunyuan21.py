"""Hunyuan3D-2.1: its own demo.py from small random weights. On the CPU, its sizes are made small from outside."""

import functools
import os
import shutil
import sys

import torch
from driving import ON_GPU, randomised, stage, start

args = start()
os.chdir(args.out)
os.symlink(args.checkout / "assets", "assets")
shutil.copytree(args.checkout / "hy3dpaint", "hy3dpaint", ignore=shutil.ignore_patterns("assets", "train_examples"))
sys.path[:0] = [str(args.out / "hy3dpaint"), str(args.checkout / "hy3dshape")]
import stand_ins  # isort: skip
import hunyuan_weights
import torchvision_fix
import transformers
from hunyuanpaintpbr.unet.modules import UNet2p5DConditionModel
from hy3dshape.pipelines import Hunyuan3DDiTFlowMatchingPipeline as Shaper
from textureGenPipeline import Hunyuan3DPaintPipeline as Painter


def with_twelve_inputs(unet):
    wrapped = UNet2p5DConditionModel(unet)
    wrapped.unet.conv_in = torch.nn.Conv2d(12, unet.conv_in.out_channels, 3, padding=1)
    return wrapped


def write_upscaler():
    torchvision_fix.apply_fix()
    from basicsr.archs.rrdbnet_arch import RRDBNet

    os.makedirs("hy3dpaint/ckpt", exist_ok=True)
    model = randomised(RRDBNet(3, 3))
    model.conv_last.bias.data += 0.5
    torch.save({"params_ema": model.state_dict()}, "hy3dpaint/ckpt/RealESRGAN_x4plus.pth")


def with_small_pictures(start_painter):
    def start_small(self, config):
        config.resolution, config.render_size, config.texture_size = 64, 512, 1024
        start_painter(self, config)

    return start_small


folder = args.out / "tencent/Hunyuan3D-2.1/hunyuan3d-dit-v2-1"
torch.save(hunyuan_weights.shape_weights("hy3dshape", folder), folder / "model.fp16.ckpt")
folder = stand_ins.hub_folder("tencent/Hunyuan3D-2.1") / "hunyuan3d-paintpbr-v2-1"
hunyuan_weights.write_painter(args.checkout / "hy3dpaint/hunyuanpaintpbr/unet", folder, with_twelve_inputs)
dino = transformers.Dinov2Config(**stand_ins.SMALL_TRANSFORMER | {"hidden_size": 1536, "mlp_ratio": 1})
for part in transformers.Dinov2Model(dino), transformers.BitImageProcessor(crop_size=28):
    part.save_pretrained(stand_ins.hub_folder("facebook/dinov2-giant"))
write_upscaler()

if not ON_GPU:
    Shaper.__call__ = functools.partialmethod(Shaper.__call__, octree_resolution=128)
    Painter.__init__ = with_small_pictures(Painter.__init__)
with stage("demo.py"):
    names = stand_ins.run_script(args.checkout / "demo.py")
stand_ins.check_mesh("demo_textured.glb", is_textured=True)
hunyuan_weights.check_what_else_calls_us(names["pipeline_shapegen"])
