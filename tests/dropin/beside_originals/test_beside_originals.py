"""Opt-in: set ANY3D_KAOLIN or ANY3D_PYTORCH3D to a clone. They need pygltflib, scipy, iopath and plotly."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from any3d.mesh import shapes


def clone(name):
    if (variable := f"ANY3D_{name.upper()}") not in os.environ:
        pytest.skip(f"set {variable} to a clone of {name}")
    return os.environ[variable]


def run(script, *arguments, first_on_path=None, **variables):
    paths = os.pathsep.join(filter(None, [first_on_path, os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "any3d", "run", Path(__file__).with_name(script), *arguments]
    subprocess.run(command, env=os.environ | variables | {"PYTHONPATH": paths}, check=True)


def test_kaolin_gives_the_same_values(tmp_path):
    checkout, (vertices, faces) = clone("kaolin"), shapes.torus(12, 8)
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 16, 3), dtype=np.uint8))
    uv = (vertices[:, [0, 2]] + vertices[:, 1:2] * 0.3).numpy() * 0.3 + 0.5
    ring = trimesh.Trimesh(vertices, faces, visual=trimesh.visual.TextureVisuals(uv, image=image), process=False)
    ring.export(tmp_path / "ring.obj"), ring.export(tmp_path / "ring.off")
    ring.visual.material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=image, metallicFactor=0.3, roughnessFactor=0.6
    )
    scene = trimesh.Scene()
    scene.add_geometry(
        ring, transform=trimesh.transformations.compose_matrix([1, 2, 0.8], None, [0.3, 0, 0.2], [0, 0.1, 0])
    )
    scene.export(tmp_path / "ring.glb", include_normals=True)

    run("kaolin_values.py", tmp_path / "ours", tmp_path)
    run("kaolin_values.py", tmp_path / "theirs", tmp_path, checkout, ANY3D_SKIP="kaolin")
    torch.testing.assert_close(torch.load(tmp_path / "ours"), torch.load(tmp_path / "theirs"), rtol=1e-4, atol=1e-4)


def test_the_stand_in_for_pytorch3d_gives_the_same_values(tmp_path):
    run("pytorch3d_values.py", tmp_path / "theirs", first_on_path=clone("pytorch3d"))
    run("pytorch3d_values.py", tmp_path / "ours")
    (ours, names, *records), (theirs, their_names, *their_records) = (
        torch.load(tmp_path / n) for n in ("ours", "theirs")
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert {*their_names} - {*names} == {"math", "rotation_conversions", "se3", "so3", "transform3d"}  # its modules
    assert records == their_records


def test_the_python_layer_of_pytorch3d_runs_on_our_kernels(fast_device):
    run("pytorch3d_layer.py", str(fast_device), first_on_path=clone("pytorch3d"))
