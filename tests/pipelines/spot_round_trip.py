"""Hunyuan3D's `MeshRender` draws views of Spot, projects them back, and inpaints what none of them saw."""

import numpy as np
import torch
import trimesh
from driving import ON_GPU, psnr, save_rows, stage
from PIL import Image

VIEWS = (0, 0), (0, 90), (0, 180), (0, 270), (90, 0), (-90, 180)


@stage("Spot's round trip")
def round_trip(renderer_class, args):
    size = 2048 if ON_GPU else 512
    spot, render = (
        trimesh.load(args.data / "spot.obj", process=False),
        renderer_class(default_resolution=size, texture_size=size),
    )
    render.set_mesh(np.array(spot.vertices), np.array(spot.faces), np.array(spot.visual.uv), np.array(spot.faces))
    picture = Image.open(args.data / "spot_texture.png").convert("RGB").resize((size, size))
    want = torch.tensor(np.array(picture) / 255).float().cuda()

    textures, weights, views = [], [], []
    for view in VIEWS:
        clip = render.get_pos_from_mvp(*view, None, None)[1]
        rast = render.raster_rasterize(clip, render.pos_idx, (size, size))[0]
        uv = render.raster_interpolate(render.vtx_uv[None], rast, render.uv_idx)[0]
        views.append(
            torch.nn.functional.grid_sample(want.permute(2, 0, 1)[None], 2 * uv - 1, align_corners=True)[0].permute(
                1, 2, 0
            )
        )
        texture, cosines, _ = render.back_project(views[-1], *view)
        textures.append(texture), weights.append(cosines**4)
    texture, is_seen = render.fast_bake_texture(textures, weights)
    got = torch.tensor(render.uv_inpaint(texture, (is_seen[..., 0].cpu().numpy() * 255).astype(np.uint8)) / 255).to(
        want
    )

    is_used = render.uv_feature_map(torch.ones_like(render.vtx_pos))[..., 0] > 0
    decibels = psnr("the texture", got, want, is_used)
    save_rows(
        args.out / "round_trip.png", torch.stack([views[1], want, texture, got])[:, :: size // 512, :: size // 512]
    )
    (args.out / "round_trip.txt").write_text(str(decibels))
    assert decibels > (float((args.against / "round_trip.txt").read_text()) - 1 if args.against else 20)
