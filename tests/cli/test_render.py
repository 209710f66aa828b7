import numpy as np
import pytest
import trimesh
from PIL import Image

from any3d.cli import main
from any3d.cli.render import camera

QUAD = """mtllib quad.mtl
usemtl painted
v -1 -1 0
v 1 -1 0
v 1 1 0
v -1 1 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
f 1/1 2/2 3/3 4/4
"""
BARE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
QUADRANTS = [[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]]


@pytest.fixture
def folder(tmp_path):
    Image.fromarray(np.uint8(QUADRANTS)).resize((30, 30), Image.NEAREST).save(tmp_path / "Paint.png")
    (tmp_path / "quad.mtl").write_text("newmtl painted\nKd 0.6 0.6 0.6\nmap_Kd Paint.png\n")
    (tmp_path / "quad.obj").write_text(QUAD)
    return tmp_path


def render(model, *options):
    out = model.parent / "out.png"
    front = ["--size", "64", "--azimuth", "0", "--elevation", "0", "--background", "black"]
    assert main(["render", str(model), "-o", str(out), *front, *options]) == 0
    return np.asarray(Image.open(out))


def quadrants(image):
    """The colours in the middle of each quarter of the quad, with the lighting taken out."""
    return ((image[21::21, 21::21][:2, :2] > 100) * 255).tolist()


def test_a_texture_is_upright_and_not_mirrored(folder, fast_device):
    image = render(folder / "quad.obj", "--device", str(fast_device))
    assert quadrants(image) == QUADRANTS and not image[0].any()


@pytest.mark.parametrize(
    "saved",
    [
        QUAD.replace("\n", "\r\n").encode(),
        QUAD.replace("\n", "\r").encode(),
        QUAD.encode("utf-16"),
        ("v -1 -1 0\n" + QUAD.replace("v -1 -1 0\n", "")).encode("utf-8-sig"),
        ("# modèle\n" + QUAD).encode("cp1252"),
        QUAD.replace(" ", "\t").encode(),
        QUAD.replace("\nv", "\n  v").replace("\nf", " # comment\n f").strip().encode(),
        QUAD.replace("f 1/1 2/2 3/3 4/4", "f -4/-4 -3/-3 \\\n -2/-2 -1/-1").encode(),
    ],
    ids=["CRLF", "CR", "UTF-16", "BOM", "cp1252", "tabs", "indents and comments", "negative and continued"],
)
def test_an_obj_is_read_however_it_was_saved(saved, folder):
    want = render(folder / "quad.obj")
    (folder / "saved.OBJ").write_bytes(saved)
    assert np.array_equal(render(folder / "saved.OBJ"), want)


@pytest.mark.parametrize("name", ["C:\\Users\\artist\\paint.PNG", ".\\Paint.png", '"Paint.png"', "-bm 1.0 Paint.png"])
def test_a_texture_is_found_however_the_material_names_it(name, folder):
    (folder / "quad.mtl").write_bytes(f"newmtl painted\r\n\tmap_Kd {name}\r\n".encode("utf-8-sig"))
    assert quadrants(render(folder / "quad.obj")) == QUADRANTS


def test_a_missing_texture_is_a_warning_and_can_be_supplied(folder, capsys):
    (folder / "Paint.png").rename(folder / "other.png")
    assert np.ptp(render(folder / "quad.obj")[32, 32]) < 20
    assert "Paint.png, which is missing" in capsys.readouterr().err
    assert quadrants(render(folder / "quad.obj", "--texture", str(folder / "other.png"))) == QUADRANTS


def test_a_glb_keeps_each_parts_place_and_material(folder):
    scene, quad = trimesh.Scene(), trimesh.load(folder / "quad.obj")
    quad.visual.material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.open(folder / "Paint.png"))
    ball = trimesh.creation.icosphere(radius=0.2)
    ball.visual = trimesh.visual.TextureVisuals(
        material=trimesh.visual.material.PBRMaterial(baseColorFactor=[1.0, 0, 1.0])
    )
    scene.add_geometry(quad)
    scene.add_geometry(ball, transform=trimesh.transformations.translation_matrix([0, 0.75, 0]))
    scene.export(folder / "scene.glb")
    image = render(folder / "scene.glb")
    assert quadrants(image) == QUADRANTS and (image[16, 32] > 100).tolist() == [True, False, True]


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
@pytest.mark.parametrize("kind", ["vertex_colors", "face_colors"])
def test_a_ply_shows_its_colours_even_in_map_coordinates(kind, encoding, tmp_path):
    box = trimesh.creation.box(extents=[8, 8, 8]).apply_translation([5e5, 4e6, 0])
    setattr(box.visual, kind, [0, 200, 0, 255])
    box.export(tmp_path / "box.ply", encoding=encoding)
    assert (render(tmp_path / "box.ply")[32, 32] > 100).tolist() == [False, True, False]


def test_z_up_stands_the_model_upright(tmp_path):
    trimesh.creation.box(extents=[1, 1, 5]).export(tmp_path / "post.stl")
    covered = render(tmp_path / "post.stl", "--up", "z", "--size", "96x64").any(-1)
    assert covered.shape == (64, 96) and covered.any(1).sum() > 4 * covered.any(0).sum()


def test_a_turntable_is_an_animated_gif_with_a_progress_bar(folder, capsys):
    out = folder / "new" / "turn.gif"
    assert (
        main(["render", str(folder / "quad.obj"), "-o", str(out), "--turntable", "--frames", "5", "--size", "32"]) == 0
    )
    assert Image.open(out).n_frames == 5 and "5/5" in capsys.readouterr().err


def test_triangles_that_are_not_finite_are_left_out_with_a_warning(tmp_path, capsys):
    (tmp_path / "a.obj").write_text(BARE + "v nan 0 0\nf 1 2 4\n")
    assert render(tmp_path / "a.obj").any() and "left out 1 triangles" in capsys.readouterr().err


BOX_PLY = trimesh.creation.box().export(file_type="ply")
BOX_ASCII_PLY = trimesh.creation.box().export(file_type="ply", encoding="ascii")


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("gone.obj", None, [], "gone.obj: No such file"),
        ("a.obj", b"", [], "a.obj is empty"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\n", [], "has no triangles"),
        ("a.obj", b"<html>Not found</html>", [], "has no triangles"),
        ("a.obj", BARE.replace("f 1 2 3", "f 1 2 9").encode(), [], "cannot read"),
        ("a.obj", BARE.replace("v 1 0", "v 1,5 0").encode(), [], "decimal points, not commas: 'v 1,5 0 0'"),
        ("a.glb", b"version https://git-lfs", [], "as GLB"),
        ("a.ply", BOX_PLY[:-20], [], "as PLY"),
        ("a.ply", BOX_ASCII_PLY[:-33], [], "promises 12 face rows"),
        ("a.ply", BOX_PLY[:-4] + b"\xff\xff\0\0", [], "names a vertex that is not among its 8"),
        ("a.blend", b"BLENDER", [], "must end in .obj"),
        ("a.obj", BARE.encode(), ["--texture", "Paint.png"], "needs texture coordinates"),
        ("a.obj", BARE.encode(), ["--texture", "quad.mtl"], "cannot read the image quad.mtl"),
        ("a.obj", BARE.encode(), ["--texture", "kept.png"], "would overwrite an input"),
        ("a.obj", BARE.encode(), ["-o", "out.txt"], "must end in a picture format"),
        ("a.obj", BARE.encode(), ["-o", "out.jpg", "--turntable"], "must end in .gif"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_explained_and_overwrites_nothing(name, content, options, message, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    if content is not None:
        (folder / name).write_bytes(content)
    (folder / "kept.png").write_bytes(b"an earlier picture")
    assert main(["render", name, "-o", "kept.png", *options]) == 1
    assert message in capsys.readouterr().err and (folder / "kept.png").read_bytes() == b"an earlier picture"


def test_a_texture_that_the_model_names_is_an_input_too(folder, capsys):
    before = (folder / "Paint.png").read_bytes()
    assert main(["render", str(folder / "quad.obj"), "-o", str(folder / "Paint.png")]) == 1
    assert "would overwrite an input" in capsys.readouterr().err and (folder / "Paint.png").read_bytes() == before


def test_a_picture_drawn_in_strips_has_no_seams(folder, monkeypatch):
    options = "--azimuth", "35", "--elevation", "25"
    whole = render(folder / "quad.obj", *options).astype(int)
    monkeypatch.setattr(camera, "PIXELS_AT_ONCE", 64 * 16)
    changed = np.abs(render(folder / "quad.obj", *options) - whole).max(2) > 1
    assert changed.sum(1).max() <= 1  # a vertex may round otherwise, and move one pixel of the outline
