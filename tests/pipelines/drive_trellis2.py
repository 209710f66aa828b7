"""TRELLIS.2: its own example.py, example_texturing.py and app.py from random weights, and real meshes without any.

The scripts run as they are, in a folder where the name of the model on the hub is a local path. On the CPU, the
renderer's defaults are made small from outside, since the full video would take hours.
"""

import functools
import os
import runpy
import shutil

os.environ |= {"OPENCV_IO_ENABLE_OPENEXR": "1", "GRADIO_ANALYTICS_ENABLED": "False"}
import cv2
import imageio
import numpy as np
import torch
import trimesh
from driving import ON_GPU, draw_textured, psnr, save_rows, stage, start, views_around
from PIL import Image

PARTS = "weights", "example", "texturing", "app", "meshes"
BOX = [[-0.5] * 3, [0.5] * 3]
LAYOUT = {"base_color": slice(0, 3), "metallic": slice(3, 4), "roughness": slice(4, 5), "alpha": slice(5, 6)}


def measure(owner, *names):
    for name in names:
        setattr(owner, name, stage(name)(getattr(owner, name)))


def check_glb(path):
    glb = trimesh.load(path, force="mesh", process=False)
    colours = np.asarray(glb.visual.material.baseColorTexture)
    print(f"== {os.path.basename(path)}: {len(glb.faces)} faces, a texture of {len(colours)}")
    assert len(glb.faces) and np.abs(glb.vertices).max() < 0.51 and colours[..., :3].std() > 1


def weights():
    from trellis2_weights import write_weights

    write_weights(args.checkout, args.out / "microsoft/TRELLIS.2-4B")
    shutil.copytree(args.checkout / "assets", "assets")
    shutil.copy(args.checkout / "app.py", ".")  # it writes beside itself
    if not (knight := args.out / "assets/example_texturing/the_forgotten_knight.ply").exists() or not ON_GPU:
        small = trimesh.creation.torus(1, 0.01, 64, 6)
        (trimesh.load(args.data / "bunny.obj") if ON_GPU else small).export(knight)


def example():
    measure(pipelines.Trellis2ImageTo3DPipeline, "get_cond", "sample_sparse_structure", "sample_shape_slat_cascade")
    measure(pipelines.Trellis2ImageTo3DPipeline, "sample_tex_slat", "decode_latent")
    measure(render_utils, "render_video")
    measure(o_voxel.postprocess, "to_glb")
    mesh = runpy.run_path(str(args.checkout / "example.py"), run_name="__main__")["mesh"]
    print(f"== generated: {len(mesh.coords)} voxels, {len(mesh.faces)} faces")
    assert imageio.get_reader("sample.mp4").get_data(1).std() > 0
    check_glb("sample.glb")


def texturing():
    measure(pipelines.Trellis2TexturingPipeline, "encode_shape_slat", "sample_tex_slat", "decode_tex_slat")
    measure(pipelines.Trellis2TexturingPipeline, "postprocess_mesh")
    runpy.run_path(str(args.checkout / "example_texturing.py"), run_name="__main__")
    check_glb("textured.glb")


def app():
    """Starts it on loopback, and makes the requests that its two buttons make."""
    import gradio
    import gradio_client

    launch = gradio.Blocks.launch

    def launch_and_use(demo, **options):
        address = launch(demo, server_name="127.0.0.1", prevent_thread_lock=True, **options)[1]
        client = gradio_client.Client(address)
        steps = {} if ON_GPU else {f"{part}_sampling_steps": 2 for part in ("ss", "shape_slat", "tex_slat")}
        client.predict(gradio_client.handle_file("assets/example_image/T.png"), api_name="/image_to_3d", **steps)
        check_glb(client.predict(api_name="/extract_glb")[0])
        demo.close()

    gradio.Blocks.launch = launch_and_use
    runpy.run_path("app.py", run_name="__main__")


def voxels_of(name, grid):
    """What the decoders would give for a mesh. It is coloured by its texture, or by place, and shiny in stripes."""
    source = trimesh.load(args.data / f"{name}.obj", process=False)
    turned = (source.vertices - source.bounds.mean(0)) @ [[1, 0, 0], [0, 0, 1], [0, -1, 0]] * 0.9 / source.extents.max()
    welded = trimesh.Trimesh(turned, source.faces)
    vertices, faces = torch.tensor(welded.vertices).float(), torch.tensor(welded.faces)
    found = o_voxel.convert.mesh_to_flexible_dual_grid(vertices, faces, grid_size=grid, aabb=BOX)
    coords, places, crossed = (each.cuda() for each in found)
    colours = 0.5 + 0.4 * (12 * places).sin()
    if name == "spot":
        rows, weights = cumesh.cuBVH(turned, source.faces).unsigned_distance(places - 0.5, return_uvw=True)[1:]
        uv = (source.visual.uv[source.faces][rows.cpu()] * weights.cpu().numpy()[..., None]).sum(1)
        texture = np.asarray(Image.open(args.data / "spot_texture.png").convert("RGB"))[::-1]
        x, y = (uv % 1 * len(texture)).astype(int).T
        colours = torch.tensor(texture[y, x] / 255).float().cuda()
    attrs = torch.cat([colours, 0.5 + 0.45 * (9 * places[:, 1:]).sin(), torch.ones_like(colours[:, :1])], 1)
    even = torch.ones_like(colours[:, :1])
    surface = o_voxel.convert.flexible_dual_grid_to_mesh(coords, places * grid - coords, crossed, even, BOX, None, grid)
    mesh = MeshWithVoxel(*surface, BOX[0], 1 / grid, coords, attrs, torch.Size([1, 6, grid, grid, grid]), LAYOUT)
    mesh.fill_holes()
    return mesh


def meshes():
    sky = cv2.imread(str(args.checkout / "assets/hdri/forest.exr"), cv2.IMREAD_UNCHANGED)[..., ::-1]
    light, results = EnvMap(torch.tensor(sky.copy()).cuda()), {}
    for name in "spot", "bunny":
        mesh = voxels_of(name, 512 if ON_GPU else 96)
        torch.manual_seed(0)  # the renderer's ambient occlusion is random
        frames = render_utils.render_video(mesh, envmap=light, num_frames=5, verbose=False)
        imageio.mimsave(f"{name}.mp4", render_utils.make_pbr_vis_frames(frames), fps=15)
        keys = "shaded", "normal", "base_color", "mask"
        results[name] = {key: torch.tensor(np.stack(frames[key][:4])) for key in keys}
        sizes = {"decimation_target": 30_000, "texture_size": 1024 if ON_GPU else 256}
        voxels = mesh.attrs, mesh.coords, LAYOUT, BOX, mesh.voxel_size
        o_voxel.postprocess.to_glb(mesh.vertices, mesh.faces, *voxels, **sizes).export(f"{name}.glb")
        check_glb(f"{name}.glb")
        drawn = draw_textured(f"{name}.glb", views_around(4), len(frames["mask"][0]), 1.4)[0].cpu()
        save_rows(f"{name}.png", *(results[name][key] / 255 for key in keys[:3]), drawn)
    torch.save(results, "frames.pt")
    for name, want in torch.load(args.against / "frames.pt").items() if args.against else ():
        for key in "shaded", "normal", "base_color":
            assert psnr(f"{name}, {key}", results[name][key] / 255, want[key] / 255, want["mask"] > 0) > 35


args = start(PARTS, is_capped=False)
os.chdir(args.out)
import cumesh
import o_voxel
from trellis2 import pipelines
from trellis2.renderers import EnvMap
from trellis2.representations import MeshWithVoxel
from trellis2.utils import render_utils

if not ON_GPU:
    render_utils.render_video = functools.partial(render_utils.render_video, resolution=128, num_frames=3)
    snapshot = render_utils.render_snapshot
    render_utils.render_snapshot = lambda mesh, **options: snapshot(mesh, **options | {"resolution": 64})
for part in args.parts:
    globals()[part]()
