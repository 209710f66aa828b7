"""Hunyuan3D-2: its own minimal_demo.py from small random weights, and Spot through its renderer without any.

On the CPU, its grid and the pictures of its diffusion are made small from outside.
"""

import functools
import os

from driving import ON_GPU, stage, start

args = start(("demo", "spot"))
os.chdir(args.out)
import stand_ins  # isort: skip
import diffusers
import hunyuan_weights
from hy3dgen.shapegen import Hunyuan3DDiTFlowMatchingPipeline as Shaper
from hy3dgen.texgen.differentiable_renderer.mesh_render import MeshRender
from hy3dgen.texgen.hunyuanpaint.unet.modules import UNet2p5DConditionModel
from hy3dgen.texgen.utils.multiview_utils import Multiview_Diffusion_Net as Painter
from safetensors.torch import save_file
from spot_round_trip import round_trip


def demo():
    folder = args.out / "tencent/Hunyuan3D-2"
    states = hunyuan_weights.shape_weights("hy3dgen.shapegen", folder / "hunyuan3d-dit-v2-0")
    flat = {f"{name}.{key}": value for name, state in states.items() for key, value in state.items()}
    save_file(flat, folder / "hunyuan3d-dit-v2-0/model.fp16.safetensors")
    parts = stand_ins.image_diffusion(8, mid_block_type=None) | {
        "safety_checker": None,
        "requires_safety_checker": False,
    }
    diffusers.StableDiffusionInstructPix2PixPipeline(**parts).save_pretrained(folder / "hunyuan3d-delight-v2-0")
    modules = args.checkout / "hy3dgen/texgen/hunyuanpaint/unet"
    hunyuan_weights.write_painter(modules, folder / "hunyuan3d-paint-v2-0-turbo", UNet2p5DConditionModel)
    os.symlink(args.checkout / "assets", "assets")

    if not ON_GPU:
        Shaper.__call__ = functools.partialmethod(Shaper.__call__, octree_resolution=64)
        Painter.view_size = property(lambda self: 64, lambda self, size: None)
    with stage("minimal_demo.py"):
        names = stand_ins.run_script(args.checkout / "minimal_demo.py")
    stand_ins.check_mesh("demo.glb", is_textured=True)
    hunyuan_weights.check_what_else_calls_us(names["pipeline_shapegen"])


def spot():
    round_trip(MeshRender, args)


for part in args.parts:
    globals()[part]()
