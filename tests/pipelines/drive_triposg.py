"""TripoSG's own inference script, from small random weights. On the CPU its grid is made small from outside."""

import functools
import os
import sys

import torch
from driving import ON_GPU, noise, randomised, stage, start

args = start()
os.chdir(args.out)
sys.path.append(str(args.checkout / "scripts"))
import stand_ins
import transformers
from briarmbg import BriaRMBG
from triposg.models.autoencoders import TripoSGVAEModel
from triposg.models.transformers import TripoSGDiTModel
from triposg.pipelines.pipeline_triposg import TripoSGPipeline
from triposg.schedulers import RectifiedFlowScheduler

vae = randomised(TripoSGVAEModel(3, 8, 1, 32, 32, 1, 1))
field = functools.partial(vae.decode, noise("latents", 1, 2048, 8))
attention = vae.decoder.blocks[-1].attn2.to_out[0]
stand_ins.give_a_surface(vae.decoder.proj_query, attention, vae.decoder.proj_out, lambda at: -field(at).sample)
encoder = transformers.Dinov2Model(transformers.Dinov2Config(**stand_ins.SMALL_TRANSFORMER))
flow = TripoSGDiTModel(1, 32, 8, 1, 32)
pipeline = TripoSGPipeline(vae, flow, RectifiedFlowScheduler(), encoder, transformers.BitImageProcessor())
pipeline.save_pretrained("pretrained_weights/TripoSG")
BriaRMBG().save_pretrained("pretrained_weights/RMBG-1.4")

if not ON_GPU:
    TripoSGPipeline.__call__ = functools.partialmethod(TripoSGPipeline.__call__, flash_octree_depth=7)
with stage("inference_triposg.py"), torch.no_grad():
    picture = args.checkout / "assets/example_data/hjswed.png"
    script = args.checkout / "scripts/inference_triposg.py"
    stand_ins.run_script(script, "--image-input", picture, "--num-inference-steps", 2, "--faces", 5000)
stand_ins.check_mesh("output.glb")
