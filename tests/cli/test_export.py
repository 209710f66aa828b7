import json
import os

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial

from any3d.cli import main
from any3d.surface.twins.scene import with_mixed_winding
from cli.test_render import BARE, QUAD, QUADRANTS
from surface.meshes import KINDS, ball, joined

FRONT = np.array([[-0.5, 0.5, 0], [0.5, 0.5, 0], [-0.5, -0.5, 0], [0.5, -0.5, 0]])  # the middles of the quadrants


class Glb:
    """Read as glTF's specification says, without trimesh."""

    def __init__(self, path):
        data = path.read_bytes()
        end = 20 + int.from_bytes(data[12:16], "little")
        self.tree, self.buffer = json.loads(data[20:end]), data[end + 8 :]
        self.select(0)

    def select(self, mesh):
        primitive = self.tree["meshes"][mesh]["primitives"][0]
        self.material = self.tree["materials"][primitive["material"]]
        self.material |= self.material["pbrMetallicRoughness"]
        self.values = {name: self.array(index, "<f4") for name, index in primitive["attributes"].items()}
        self.faces = self.array(primitive["indices"], "<u4").reshape(-1, 3)
        self.welded = trimesh.Trimesh(self.values["POSITION"], self.faces)

    def view(self, holder):
        view = self.tree["bufferViews"][holder["bufferView"]]
        return self.buffer[view["byteOffset"] :][: view["byteLength"]]

    def array(self, index, dtype):
        return np.frombuffer(self.view(accessor := self.tree["accessors"][index]), dtype).reshape(accessor["count"], -1)

    def at(self, points, name):
        triangles = self.values["POSITION"][self.faces].astype(float)
        nearest = [trimesh.triangles.closest_point(triangles, np.tile(p, (len(triangles), 1))) for p in points]
        rows = [np.linalg.norm(found - p, axis=1).argmin() for found, p in zip(nearest, points, strict=True)]
        weights = trimesh.triangles.points_to_barycentric(triangles[rows], points)
        return (self.values[name][self.faces[rows]] * weights[..., None]).sum(1)

    def texels(self, points, slot):
        source = self.tree["textures"][self.material[f"{slot}Texture"]["index"]]["source"]
        picture = np.asarray(Image.open(trimesh.util.wrap_as_stream(self.view(self.tree["images"][source]))))
        column, row = (self.at(points, "TEXCOORD_0") * len(picture)).astype(int).T
        return picture[row, column].astype(int)

    def normals(self, points):
        n, t = self.at(points, "NORMAL"), self.at(points, "TANGENT")
        x, y, z = (self.texels(points, "normal") / 127.5 - 1).T[..., None]
        return trimesh.util.unitize(x * t[:, :3] + y * np.cross(n, t[:, :3]) * t[:, 3:] + z * n)


def export(model, *options):
    assert main(["export", str(model), "-o", str(model.parent / "out.glb"), "--texture", "64", *options]) == 0
    return Glb(model.parent / "out.glb")


def saved(path, vertices, faces, **more):
    trimesh.Trimesh(np.asarray(vertices), np.asarray(faces), process=False, **more).export(path)
    return path


def picture(*rows):
    return Image.fromarray(np.uint8(rows)).resize((32, 32), Image.NEAREST)


def quad(**material):
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    visual = trimesh.visual.TextureVisuals(corners, PBRMaterial(**material))
    return trimesh.Trimesh(np.pad(2 * corners - 1, [(0, 0), (0, 1)]), [[0, 1, 2], [0, 2, 3]], visual=visual)


@pytest.fixture
def folder(tmp_path):
    picture(*QUADRANTS).save(tmp_path / "Paint.png")
    (tmp_path / "quad.mtl").write_text("newmtl painted\nmap_Kd Paint.png\n")
    (tmp_path / "quad.obj").write_text(QUAD)
    return tmp_path


def test_a_messy_scan_becomes_a_light_closed_model_that_looks_the_same(tmp_path, capsys, fast_device):
    vertices, faces = ball(40, 0.04)
    normals = trimesh.Trimesh(vertices, faces, process=False).vertex_normals
    messy = faces.where(torch.arange(len(faces))[:, None] % 3 > 0, with_mixed_winding(faces))
    corners = torch.cat([vertices[torch.cat([messy, faces[:50]])], 1e-4 * torch.rand(9, 3, 3)]).view(-1, 3)
    colors = ((corners + 0.5) * 255).round().byte().numpy()
    model = saved(tmp_path / "scan.ply", corners, np.arange(len(corners)).reshape(-1, 3), vertex_colors=colors)
    glb = export(model, "--faces", "1000", "--texture", "256", "--device", str(fast_device))
    assert 950 < len(glb.faces) <= 1000 and glb.welded.is_volume and not glb.material["doubleSided"]
    points = vertices[::97].double().numpy()
    assert np.abs(glb.texels(points, "baseColor") - (points + 0.5) * 255).max() < 4
    errors = [
        np.linalg.norm(seen - normals[::97], axis=1).mean() for seen in (glb.normals(points), glb.at(points, "NORMAL"))
    ]
    assert errors[0] < 0.03 < errors[1]
    printed = capsys.readouterr().out
    assert f"{len(corners) // 3:,} faces" in printed and "0 open and 0 non-manifold" in printed and " dB" in printed


def test_an_objs_texture_and_mask_are_carried_over(folder):
    assert export(folder / "quad.obj").texels(FRONT, "baseColor").reshape(2, 2, 3).tolist() == QUADRANTS
    picture([255, 0], [0, 255]).save(folder / "mask.png")
    (folder / "quad.mtl").write_text("newmtl painted\nmap_Kd Paint.png\nmap_d mask.png\nPm 1\nPr 0.25\n")
    glb = export(folder / "quad.obj")
    assert glb.texels(FRONT, "baseColor")[:, 3].tolist() == [255, 0, 0, 255] and glb.material["alphaMode"] == "MASK"
    assert (glb.material["metallicFactor"], glb.material["roughnessFactor"]) == (1, 0.25) and glb.material[
        "doubleSided"
    ]


def test_every_map_of_a_gltf_material_is_carried_over(tmp_path):
    maps = {f"{slot}Texture": picture(*QUADRANTS) for slot in ("metallicRoughness", "emissive", "occlusion")}
    maps["normalTexture"] = picture([[128, 204, 230], [204, 128, 230]], [[128, 128, 255]] * 2)
    factors = {"baseColorFactor": [0.2, 1.0, 0, 1], "roughnessFactor": 0.4, "emissiveFactor": [1, 1, 0]}
    quad(**maps, **factors).export(tmp_path / "a.glb")
    glb = export(tmp_path / "a.glb")
    assert (glb.texels(FRONT, "baseColor") == [124, 255, 0]).all()  # the factor is linear
    assert glb.texels(FRONT, "metallicRoughness").tolist() == [[255, 0, 0], [0, 102, 0], [0, 0, 255], [255, 102, 0]]
    assert glb.texels(FRONT, "emissive").tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 0], [255, 255, 0]]
    assert glb.texels(FRONT, "occlusion")[:, 0].tolist() == [255, 0, 0, 255]
    assert np.abs(glb.normals(FRONT) - [[0, 0.6, 0.8], [0.6, 0, 0.8], [0, 0, 1], [0, 0, 1]]).max() < 0.02


def test_a_fine_texture_is_averaged_and_does_not_alias(tmp_path):
    noise = np.random.default_rng(0).integers(2, size=(2048, 2048, 1)).repeat(3, 2) * 255
    quad(baseColorTexture=Image.fromarray(np.uint8(noise))).export(tmp_path / "a.glb")
    assert np.abs(export(tmp_path / "a.glb").texels(np.concatenate([FRONT, FRONT / 3]), "baseColor") - 127).max() < 16


def test_only_the_faces_that_blend_are_drawn_so_and_a_mirrored_part_faces_outward(tmp_path):
    scene = trimesh.Scene(quad(baseColorFactor=[1.0, 1, 1, 0.4], alphaMode="BLEND"))
    scene.add_geometry(trimesh.creation.box().apply_translation([3, 0, 0]), transform=np.diag([-1, 1, 1, 1]))
    scene.export(tmp_path / "a.glb")
    glb = export(tmp_path / "a.glb")
    assert glb.material["alphaMode"] == "OPAQUE" and glb.welded.volume == pytest.approx(1)
    glb.select(1)
    assert glb.material["alphaMode"] == "BLEND" and (glb.texels(FRONT, "baseColor")[:, 3] == 102).all()


def test_remeshing_gives_one_closed_skin(tmp_path):
    vertices, faces = joined(ball(12), (ball(12).vertices + 0.2, ball(12).faces))
    glb = export(saved(tmp_path / "a.stl", vertices, with_mixed_winding(faces[5:])), "--remesh", "--faces", "800")
    assert glb.welded.is_volume and glb.welded.euler_number == 2 and not glb.material["doubleSided"]
    assert np.abs(glb.welded.bounds - [[-0.4], [0.6]]).max() < 0.02


def test_leaves_stay_although_each_is_a_speck(tmp_path):
    leaves = (torch.rand(3000, 1, 3) + 0.01 * torch.eye(3)).view(-1, 3)
    assert len(export(saved(tmp_path / "a.ply", leaves, np.arange(9000).reshape(-1, 3))).faces) > 2990


def test_a_model_in_map_coordinates_keeps_its_detail_and_place(tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 500000.001 4000000 0\nv 500000.003 4000000 0\nv 500000.001 4000000.002 0\nf 1 2 3"
    )
    glb = export(tmp_path / "a.obj")
    assert glb.welded.extents == pytest.approx([0.002, 0.002, 0], abs=1e-8)
    assert trimesh.load(tmp_path / "out.glb").bounds[0] == pytest.approx([500000.001, 4e6, 0], abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_mesh_gives_what_gltf_demands(kind, tmp_path):
    glb = export(saved(tmp_path / "a.ply", *KINDS[kind]()), "--faces", "400")
    assert all(np.isfinite(values).all() for values in glb.values.values())
    for name in {"NORMAL", "TANGENT"} & set(glb.values):
        assert np.abs(np.linalg.norm(glb.values[name][:, :3], axis=1) - 1).max() < 1e-4


def test_what_is_not_read_is_named(tmp_path, capsys):
    def with_glass(tree):
        tree["extensionsUsed"] = ["KHR_materials_transmission"]

    (tmp_path / "a.glb").write_bytes(trimesh.exchange.gltf.export_glb(quad(), tree_postprocessor=with_glass))
    export(tmp_path / "a.glb")
    assert "not read: KHR_materials_transmission" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "output", "message"),
    [
        ("kept.glb", "kept.glb", "would overwrite an input"),
        ("kept.glb", "link.glb", "would overwrite an input"),
        ("named.obj", "kept.glb", "would overwrite an input"),
        ("quad.obj", "out.obj", "ends in .glb"),
        ("gone.obj", "kept.glb", "No such file"),
        ("line.obj", "kept.glb", "no triangle with an area"),
        ("huge.obj", "kept.glb", "units across"),
        ("quad.obj", "quad.obj/out.glb", "cannot write"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_lost(model, output, message, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    quad().export("kept.glb")
    os.link("kept.glb", "link.glb")
    (folder / "named.mtl").write_text("newmtl painted\nmap_Kd kept.glb")
    (folder / "named.obj").write_text(QUAD.replace("quad.mtl", "named.mtl"))
    (folder / "line.obj").write_text(BARE.replace("v 0 1 0", "v 2 0 0"))
    (folder / "huge.obj").write_text(BARE.replace("v 0 1 0", "v 0 1e30 0"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["export", model, "-o", output, "--texture", "16"]) == 1
    assert message in capsys.readouterr().err and before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("option", ["--faces=0", "--faces=1e5", "--texture=paint.png", "--texture=99999"])
def test_bad_numbers_are_refused(option, capsys):
    with pytest.raises(SystemExit):
        main(["export", "a.obj", "-o", "a.glb", option])
    assert "expected a whole number from" in capsys.readouterr().err
