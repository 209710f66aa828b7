import numpy as np
import pytest
import torch
from gsplat import export_splats
from PIL import Image

from any3d import splat
from any3d.cli import main
from any3d.splat.twins.scene import random_scene


def gaussians(count=7, bases=4):
    *geometry, coefficients, _, _ = random_scene(count)
    return splat.Gaussians(*geometry, coefficients[:, :bases])


@pytest.fixture
def written(tmp_path):
    """The Gaussians, the file, its header's lines and its numbers."""
    splat.write_ply(tmp_path / "a.ply", made := gaussians())
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    return made, tmp_path / "a.ply", header.decode().splitlines(), np.frombuffer(body, "<f4").reshape(7, -1)


@pytest.mark.parametrize(("count", "bases"), [(0, 1), (5, 1), (5, 16), (5, 25)])
def test_what_is_written_is_read_back(count, bases, tmp_path):
    splat.write_ply(tmp_path / "a.ply", made := gaussians(count, bases))
    torch.testing.assert_close(splat.read_ply(tmp_path / "a.ply"), made)
    assert [path.name for path in tmp_path.iterdir()] == ["a.ply"]


def test_gsplats_exporter_means_the_same_by_each_property(tmp_path):
    means, quats, scales, opacities, sh = made = gaussians(bases=16)
    export_splats(means, scales.log(), quats, opacities.logit(), sh[:, :1], sh[:, 1:], "ply", str(tmp_path / "a.ply"))
    torch.testing.assert_close(splat.read_ply(tmp_path / "a.ply"), made)


@pytest.mark.parametrize("form", ["ascii", "big-endian doubles", "reordered"])
def test_other_writers_forms_are_read(form, written):
    made, path, lines, table = written
    start, properties = lines[:3], lines[3:]
    if form == "ascii":
        start[1], body = "format ascii 1.0", "".join(" ".join(map(str, row)) + " \r\n" for row in table).encode()
    elif form == "reordered":
        properties, body = (
            [*properties[::-1], "element face 0", "property list uchar int vertex_indices"],
            table[:, ::-1].tobytes(),
        )
    else:
        start[1], body = "format binary_big_endian 1.0", table.astype(">f8").tobytes()
        properties = [line.replace("float", "float64") for line in properties]
    path.write_bytes("\r\n".join([*start, "comment généré", *properties, "end_header\r\n"]).encode() + body)
    torch.testing.assert_close(splat.read_ply(path), made)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-10], "cut short: its header promises 7 Gaussians, and it ends after 6"),
        (lambda data: data.replace(b"vertex 7", b"vertex 99999999999"), "promises 99999999999 Gaussians"),
        (lambda data: data[:400], "its header has no end"),
        (lambda data: data[3:], "does not start with 'ply'"),
        (lambda data: data.replace(b"opacity", b"alpha"), "its vertices lack opacity"),
        (lambda data: data.replace(b"f_rest_8", b"other"), "it has 8 f_rest properties"),
        (lambda data: data.replace(b"float rot_3", b"half rot_3"), "has the line 'property half rot_3'"),
        (lambda data: data.replace(b"element vertex", b"element chunk"), "no element vertex line"),
    ],
)
def test_damage_is_named_by_the_reader_and_the_command(damage, message, written, capsys):
    path = written[1]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.ply as Gaussians: .*{message}"):
        splat.read_ply(path)
    assert main(["render", str(path), "-o", str(path.with_suffix(".png"))]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("up", "rows"), [("y", (14, 50)), ("-y", (50, 14))])
def test_the_render_command_draws_gaussians_upright(up, rows, tmp_path, fast_device):
    means, colors = torch.tensor([[0.0, 51, 0], [0, 49, 0], [torch.nan, 0, 0]]), torch.eye(3)[:, None] * 4 - 2
    splat.write_ply(
        tmp_path / "a.ply", splat.Gaussians(means, torch.ones(3, 4), torch.ones(3, 3) / 4, torch.ones(3), colors)
    )
    options = ["--size", "64", "--elevation", "0", f"--up={up}", "--device", str(fast_device)]
    assert main(["render", str(tmp_path / "a.ply"), "-o", str(tmp_path / "a.png"), *options]) == 0
    image = np.asarray(Image.open(tmp_path / "a.png"))
    assert (image[rows, 32] > 128).tolist() == [[True, False, False], [False, True, False]] and image[0, 0].min() == 255
