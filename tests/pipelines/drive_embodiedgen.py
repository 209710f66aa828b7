"""EmbodiedGen: a splat and a mesh of Spot become a textured mesh, which its PBR previews then show."""

import os

import numpy as np
import torch
from driving import ON_GPU, draw_textured, psnr, save_rows, spot, stage, start, views_around
from PIL import Image

args = start()
os.environ["OPENCV_IO_ENABLE_OPENEXR"] = "1"
from embodied_gen.data import backproject_v3, differentiable_render
from embodied_gen.models.gs_model import GaussianOperator

SIZE, FOCAL = 512 if ON_GPU else 256, 1.4
SMALL = {} if ON_GPU else {"num_images": 54, "resolution_hw": (SIZE, SIZE), "texture_size": 512, "opt_step": 600}

surface, discs = spot(args.data)
surface.export(args.out / "mesh.obj")
GaussianOperator(
    _means=discs.means,
    _opacities=torch.full_like(discs.means[:, :1], 3.0),
    _rgbs=discs.colors,
    _scales=discs.scales.log(),
    _quats=discs.quats,
    _features_dc=discs.colors.logit(0.01),
    _features_rest=None,
    sh_degree=0,
    device="cuda",
).save_to_ply(str(args.out / "splat.ply"))

with stage("backproject_v3"):
    names = {"gs_path": "splat.ply", "mesh_path": "mesh.obj", "output_path": "spot.obj", "save_glb_path": "spot.glb"}
    paths = {key: str(args.out / name) for key, name in names.items()}
    # Its smoothing also raises the contrast on purpose, which would be counted as error.
    backproject_v3.entrypoint(**paths, **SMALL, no_smooth_texture=True)

splat, views = GaussianOperator.load_from_ply(paths["gs_path"]), views_around(4)
intrinsics = torch.tensor([[FOCAL * SIZE, 0, SIZE / 2], [0, FOCAL * SIZE, SIZE / 2], [0, 0, 1]]).cuda()
wanted = np.stack([splat.render(view.inverse(), intrinsics, SIZE, SIZE).rgba[..., 2::-1] for view in views])
wanted = torch.tensor(wanted / 255).float().cuda()
got, mask = draw_textured(args.out / "spot.obj", views, SIZE, FOCAL)
save_rows(args.out / "pictures.png", wanted, got)
assert psnr("the textured mesh against the splat", got, wanted, mask) > 25

for kind in ("obj", "glb"):
    with stage(f"PBR previews of the {kind.upper()}"):
        source = {"mesh_path": [str(args.out / f"spot.{kind}")], "uuid": [kind], "with_mtl": True}
        differentiable_render.entrypoint(**source, output_root=str(args.out), resolution_hw=(SIZE, SIZE))
    # It logs an exception and goes on, so only the pictures tell.
    previews = (
        torch.tensor(
            np.stack(
                [
                    Image.open(path)
                    for path in sorted(args.out.glob(f"{kind}/{differentiable_render.RenderItems.IMAGE}/*.png"))
                ]
            )
        )
        / 255
    )
    save_rows(args.out / f"previews_{kind}.png", previews[..., :3])
    covered = previews[..., :3][previews[..., 3] == 1]
    assert len(previews) == 6 and 0.05 < previews[..., 3].mean() < 0.6
    assert covered.mean() > 0.3 and covered.std(0).min() > 0.1  # lit, and with Spot's dark patches
