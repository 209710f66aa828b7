"""The real ComfyUI with any3d enabled: the mesh nodes of kijai's Hunyuan3D pack and of visualbruno's TRELLIS.2 pack.

Both packs must be in the checkout's `custom_nodes`, and `any3d enable` must have been run in this environment.
ComfyUI is started by itself on loopback, and is sent workflows as its own page would send them.
"""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import stand_ins
import trimesh
from driving import ON_GPU, stage, start

# The pack's node for voxelizing leaves the colours to a model, so this one paints them by place.
PAINTER = """
import torch

class PaintVoxels:
    INPUT_TYPES = classmethod(lambda cls: {"required": {"mesh": ("MESHWITHVOXEL",)}})
    RETURN_TYPES, FUNCTION = ("MESHWITHVOXEL",), "paint"

    def paint(self, mesh):
        mesh.vertices, mesh.faces, mesh.coords = mesh.vertices.cuda(), mesh.faces.cuda(), mesh.coords[:, 1:].cuda()
        mesh.attrs = 0.5 + 0.4 * (0.03 * mesh.coords.repeat(1, 2)).sin()
        mesh.voxel_shape = torch.Size([1, 6, 512, 512, 512])
        return (mesh,)

NODE_CLASS_MAPPINGS = {"PaintVoxels": PaintVoxels}
"""


def ask(path, body=None):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", body and json.dumps(body).encode()) as answer:
        return json.load(answer)


class Workflow(dict):
    def add(self, kind, **inputs):
        """The node's outputs. An input that is not given takes its default."""
        assert kind in kinds, f"{kind} did not load"
        for name, (choices, *more) in kinds[kind]["input"]["required"].items():
            inputs.setdefault(name, more[0]["default"] if more and "default" in more[0] else choices[0])
        self[key := str(len(self))] = {"class_type": kind, "inputs": inputs}
        return [[key, place] for place in range(len(kinds[kind]["output"]))]

    def run(self):
        answer = ask("prompt", {"prompt": self})
        assert not answer["node_errors"], answer
        while not (history := ask(f"history/{answer['prompt_id']}")):
            time.sleep(1)
        status = history[answer["prompt_id"]]["status"]
        assert status["status_str"] == "success", status["messages"][-1]


@stage("kijai's nodes")
def hunyuan():
    flow = Workflow()
    [mesh] = flow.add("Hy3DMeshUVWrap", trimesh=flow.add("Hy3DLoadMesh", glb_path=model)[0])
    _, places, renderer, _ = flow.add("Hy3DRenderMultiView", trimesh=mesh, render_size=512, texture_size=512)
    texture, mask, renderer = flow.add("Hy3DBakeFromMultiview", images=places, renderer=renderer)
    texture, mask, renderer = flow.add("Hy3DMeshVerticeInpaintTexture", texture=texture, mask=mask, renderer=renderer)
    [texture] = flow.add("CV2InpaintTexture", texture=texture, mask=mask)
    [mesh] = flow.add("Hy3DApplyTexture", texture=texture, renderer=renderer)
    flow.add("Hy3DExportMesh", trimesh=mesh, filename_prefix="hunyuan")
    for kind in "Hy3DRenderSingleView", "Hy3DRenderMultiViewDepth", "Hy3DNvdiffrastRenderer":
        flow.add("SaveImage", images=flow.add(kind, trimesh=mesh)[0], filename_prefix=kind)
    flow.run()


@stage("visualbruno's nodes")
def trellis():
    flow = Workflow()
    [mesh] = flow.add("Trellis2LoadMesh", glb_path=model)
    [mesh] = flow.add("PaintVoxels", mesh=flow.add("Trellis2TrimeshToMeshWithVoxel", trimesh=mesh, resolution=512)[0])
    [light] = flow.add("Trellis2Remesh", mesh=mesh, dual_contouring_resolution="128", remesh_project=1.0)
    [light] = flow.add(
        "Trellis2SimplifyMesh", mesh=flow.add("Trellis2PostProcessMesh", mesh=light)[0], target_face_num=5000
    )
    sizes = {"texture_size": 1024, "target_face_num": 5000}
    results = (
        flow.add("Trellis2UnWrapAndRasterizer", mesh=light, texture_size=1024),
        flow.add("Trellis2PostProcessAndUnWrapAndRasterizer", mesh=mesh, dual_contouring_resolution="128", **sizes),
        flow.add("Trellis2OvoxelExportToGLB", mesh=mesh, resolution=512, **sizes),
    )
    for number, result in enumerate(results):
        flow.add("Trellis2ExportMesh", trimesh=result[0], filename_prefix=f"trellis{number}")
    flow.run()


args = start()
spot = trimesh.load(args.data / "spot.obj")
spot = trimesh.Trimesh((spot.vertices - spot.bounds.mean(0)) * 0.9 / spot.extents.max(), spot.faces)
spot.export(model := str(args.out / "spot.glb"))
(args.out / "custom_nodes").mkdir()
(args.out / "custom_nodes/painter.py").write_text(PAINTER)
(paths := args.out / "paths.yaml").write_text(
    json.dumps({"packs": {"custom_nodes": str(args.checkout / "custom_nodes")}})
)
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]

command = [sys.executable, "main.py", "--port", str(port), "--disable-api-nodes", "--base-directory", args.out]
command += ["--extra-model-paths-config", paths, *([] if ON_GPU else ["--cpu"])]
environment = {name: value for name, value in os.environ.items() if name not in ("ANY3D_RUN", "PYTHONPATH")}
with subprocess.Popen(command, cwd=args.checkout, env=environment) as server:
    try:
        kinds = None
        while kinds is None:
            assert server.poll() is None
            try:
                kinds = ask("object_info")
            except urllib.error.URLError:
                time.sleep(1)
        hunyuan()
        trellis()
    finally:
        server.kill()
written = sorted(args.out.glob("output/*.glb"))
assert len(written) == 4
for path in written:
    stand_ins.check_mesh(path, is_textured=True)
