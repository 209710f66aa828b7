"""Whatever is wrong with a file, the answer is a model or a ValueError."""

import gzip
import json
import random
import re
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from any3d.io import holds_gaussians, read_gaussians, read_model
from reading.model_files import BINARIES, OBJ, SQUARE, TEXTS, Gltf, binary_stl, picture, ply, spz

ROUNDS = 300
WORDS = [b"-1", b"0", b"99999999999999999999", b"nan", b"1e999", b"2.5", b"", b"/", b"-", b"\n", b"\0", b"4294967296"]
VALUES = [None, -1, 0, 1, 2.5, 2**40, 1e308, "", "x", [], [0], [[]], {}, True]
MTL = b"newmtl a\nKd 1 0 0\nd 0.5\nPr 0.3\nmap_Kd -s 2 2 -o 1 -clamp on t.png\nmap_d t.png\nmap_Pm -mm 0 1 t.png\n"
SEEDS = TEXTS | BINARIES | {"a.spz": spz(), "new.spz": spz(4), "a.splat": bytes(range(64)), "a.mtl": MTL}


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        at, words = rng.randrange(len(data) + 1), list(re.finditer(rb"[\w.]+", data))
        match rng.randrange(5):
            case 0:
                data = data[:at]
            case 1:
                data = data[:at] + data[rng.randrange(len(data) + 1) :]
            case 2 | 3 if words:
                word = rng.choice(words)
                data = data[: word.start()] + rng.choice([*WORDS, rng.choice(words)[0]]) + data[word.end() :]
            case _:
                data = data[:at] + rng.randbytes(2) + data[at + 2 :]
    return data


def is_read(path):
    try:
        if holds_gaussians(path):
            return len({len(each) for each in read_gaussians(path)}) == 1
        assert all(np.isfinite(part.corners).all() for part in read_model(path).parts)
    except ValueError as error:
        assert path.name in str(error)
        return False
    return True


@pytest.mark.parametrize("name", SEEDS)
def test_seeded_damage_to_the_bytes(name, tmp_path):
    rng, path = random.Random(name), tmp_path / name.replace(".mtl", ".obj")
    (tmp_path / "t.png").write_bytes(picture())
    path.write_text(f"mtllib a.mtl\nusemtl a\n{OBJ}f 1/1 2/2 3/3\n")
    for turn in range(ROUNDS):
        (tmp_path / name).write_bytes(damaged(SEEDS[name], rng) if turn else SEEDS[name])
        assert is_read(path) or turn


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


def test_seeded_damage_to_a_gltfs_json(tmp_path):
    weights = np.float32([[1, 0, 0, 0]] * 4)
    file = Gltf(
        TEXCOORD_0=SQUARE[:, :2].copy(),
        NORMAL=SQUARE,
        COLOR_0=SQUARE,
        JOINTS_0=np.uint8(0 * weights),
        WEIGHTS_0=weights,
    )
    file.texture({"extensions": {"KHR_texture_transform": {"scale": [1, 2]}}})
    file.node.update(skin=0, weights=[1], rotation=[0, 0, 0, 1], children=[1])
    file.primitive["targets"], file["skins"] = [{"POSITION": 0}], [{"joints": [1]}]
    file["nodes"].append({"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"SCALE": 0}}}})
    rng, path = random.Random(0), tmp_path / "a.gltf"
    for turn in range(4 * ROUNDS):
        owner, key = rng.choice(list(places(tree := json.loads(file.text()))))
        owner[key] = rng.choice(VALUES) if turn else owner[key]
        path.write_text(json.dumps(tree))
        assert is_read(path) or turn


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_header_or_a_stream_that_promises_too_much_takes_no_memory(tmp_path):
    unbacked, instanced = Gltf(), Gltf()
    unbacked["accessors"][0] = {"componentType": 5126, "count": 10**9, "type": "VEC3"}
    instanced["accessors"][1]["count"] = 3 * 10**6
    instanced.update(nodes=[{"mesh": 0}] * 99, scenes=[{"nodes": list(range(99))}])
    files = {
        "a.ply": ply("binary_little_endian").replace(b"face 1", b"face 4000000000"),
        "b.ply": ply("ascii").replace(b"vertex 4", b"vertex 4000000000"),
        "a.stl": binary_stl(count=2**32 - 1),
        "a.off": b"OFF 4000000000 4000000000 0\n0 0 0\n",
        "a.glb": unbacked.glb(),
        "b.glb": instanced.glb(),
        "a.spz": spz(count=2**32 - 1),
        "b.spz": gzip.compress(struct.pack("<4sII4B", b"NGSP", 3, 10**8, 0, 12, 0, 0) + bytes(10**7)),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
        archive.writestr("3D/3dmodel.model", "<model/>")
        archive.infolist()[0].file_size = 2**31 - 2
    script = """if True:
        import pathlib, resource, sys
        from any3d import io
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29,) * 2)
        for path in pathlib.Path(sys.argv[1]).iterdir():
            try:
                (io.read_gaussians if io.holds_gaussians(path) else io.read_model)(path)
            except ValueError as error:
                print(error)"""
    lines = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True).stdout.splitlines()
    assert len(lines) == len(files) + 1 and all(re.search("promises|the limit is", line) for line in lines), lines
