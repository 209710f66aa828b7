import importlib.util

import numpy as np
import pytest
import trimesh

from reading.model_files import BINARIES, FACES, OBJ, SQUARE, TEXTS, picture, ply

SAVED = {
    "as it is": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.strip().encode(),
}


def corners(model):
    return np.concatenate([part.corners for part in model.parts])


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_however_it_was_saved(name, saved, read):
    model = read(name, SAVED[saved](TEXTS[name].decode()))
    assert (corners(model) == SQUARE[FACES]).all() and not model.warnings


@pytest.mark.parametrize("name", BINARIES)
def test_binary_files(name, read):
    assert (corners(read(name, BINARIES[name])) == SQUARE[FACES]).all()


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_may_mix_triangles_and_quads(form, read):
    found = corners(read("a.ply", ply(form, [(3, 1, 0), (0, 1, 2, 3)])))
    assert (found == SQUARE[[[3, 1, 0], *FACES]]).all()


def test_relative_indices_count_from_the_face(read):
    model = read("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\nv 0 0 5\nv 1 0 5\nv 0 1 5\nf -3 -2 -1\n")
    assert corners(model)[:, 0, 2].tolist() == [0, 5]


@pytest.mark.parametrize("start", range(6))
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_polygon_keeps_its_area_and_its_winding(start, way, read):
    outline = np.roll([[0, 0], [3, 0], [3, 1], [1, 1], [1, 3], [0, 3]], start, 0)[::way]
    a, b, c = corners(read("a.obj", "".join(f"v {x} 7 {y}\n" for x, y in outline) + "f 1 2 3 4 5 6")).swapaxes(0, 1)
    areas = -way * np.cross(b - a, c - a)[:, 1] / 2
    assert areas.min() >= 0 and areas.sum() == 5


def test_materials_may_have_a_hash_and_textures_the_path_of_another_machine(read, tmp_path):
    (tmp_path / "textures").mkdir()
    (tmp_path / "textures/t #1.png").write_bytes(picture())
    (tmp_path / "bumps.png").write_bytes(picture())
    (tmp_path / "a.mtl").write_text(
        "newmtl Material #25\nKd 0.4 0.4 0.4\nbump bumps.png\n"
        "newmtl Material #26\nmap_Kd -s 2 3 1 C:\\Work\\Textures\\T #1.png\n"
    )
    faces = "usemtl Material #25\nf 1 2 3\nusemtl Material #26\nf 1/1 3/3 4/4\nf 2 3 4\n"
    model = read("a.obj", f"mtllib a.mtl\n{OBJ}{faces}")
    grey, without_uv, textured = model.parts
    assert grey.material.color == (0.4, 0.4, 0.4, 1) and not without_uv.material.textures
    assert textured.uv("baseColor").tolist() == [[[0, 0], [2, 3], [0, 3]]]
    assert {path.name for path in model.files} == {"a.obj", "a.mtl", "t #1.png", "bumps.png"}
    assert "not read: bump" in model.warnings[-1]


def coloured_ply(properties, row):
    declared = "".join(f"property {each}\n" for each in ["float x", "float y", "float z", *properties])
    rows = "".join(f"{place} {row}\n" for place in ("0 0 0", "1 0 0", "0 1 0"))
    faces = "element face 1\nproperty list uchar int vertex_index"
    return f"ply\nformat ascii 1.0\nelement vertex 3\n{declared}{faces}\nend_header\n{rows}3 0 1 2\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", "v 0 0 0 1 .2 0\nv 1 0 0 1 .2 0\nv 0 1 0 1 .2 0\nvt 0 0\nf 1/1 2/1 3/1\n"),
        ("a.obj", "v 0 0 0 255 51 0\nv 1 0 0 255 51 0\nv 0 1 0 255 51 0\nf 1 2 3\n"),
        ("a.off", "COFF 3 1 0\n0 0 0 255 51 0 255\n1 0 0 255 51 0 255\n0 1 0 255 51 0 255\n3 0 1 2\n"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2 1.0 0.2 0.0\n"),
        ("a.ply", coloured_ply(["float s", "float t", "uchar red", "uchar green", "uchar blue"], "0 0 255 51 0")),
        ("a.ply", coloured_ply([f"float diffuse_{each}" for each in ("red", "green", "blue")], "1 .2 0")),
    ],
)
def test_colours_are_kept(name, text, read):
    (part,) = read(name, text).parts
    np.testing.assert_allclose(part.colors * part.material.color, np.tile([1, 0.2, 0, 1], (1, 3, 1)), atol=1e-6)


@pytest.mark.parametrize("kind", ["dae", "3mf"])
def test_other_formats_are_read_or_name_their_extra(kind, read, monkeypatch):
    data = trimesh.creation.box([1, 1, 1]).export(file_type=kind)
    assert np.abs(corners(read(f"a.{kind}", data))).tolist() == [[[0.5] * 3] * 3] * 12
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="extra 'formats'"):
        read(f"a.{kind}", data)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.obj", "v 0 0 0\nv 1 0 0\nf 1 2 3", "not among its 2"),
        ("a.obj", "v 0,5 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3", "0,5"),
        ("a.obj", OBJ + "l 1 2 3", "no triangles.*lines"),
        ("a.glb", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.ply", ply("ascii", []), "4 points and no faces"),
        ("a.stl", BINARIES["binary.stl"][:-9], "promises 2 triangles"),
        ("a.fbx", "anything", "must end in"),
    ],
)
def test_a_refusal_names_its_cause(name, data, message, read):
    with pytest.raises(ValueError, match=message):
        read(name, data)


@pytest.mark.parametrize("kind", ["obj", "ply", "glb"])
def test_what_another_library_writes_comes_back_with_every_digit(kind, read):
    rng = np.random.default_rng(0)
    points, uv, faces = rng.normal(size=(30, 3)), rng.uniform(-1, 2, (30, 2)), rng.permutation(30).reshape(10, 3)
    normals = trimesh.unitize(rng.normal(size=(30, 3)))
    visual = trimesh.visual.TextureVisuals(uv)
    mesh = trimesh.Trimesh(points, faces, vertex_normals=normals, visual=visual, process=False)
    (part,) = read(
        f"a.{kind}", mesh.export(file_type=kind, **({"include_normals": True} if kind != "ply" else {}))
    ).parts
    for found, wanted in (part.corners, points), (part.uv_sets[0], uv), (part.normals, normals):
        np.testing.assert_allclose(found, wanted[faces], atol=1e-6)


def test_what_pycollada_passes_over_is_named(read):
    data = trimesh.creation.box().export(file_type="dae")
    with pytest.raises(ValueError, match=r"pycollada leaves out: .*Corrupted float"):
        read("a.dae", data.replace(b"0.5", b"0,5"))
