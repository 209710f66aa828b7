"""Small files in each format, all of the same square."""

import base64
import gzip
import io
import json
import struct

import numpy as np
from PIL import Image

SQUARE = np.float32([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
FACES = np.uint16([[0, 1, 2], [0, 2, 3]])
OBJ = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}


def picture(color=(255, 0, 0), kind="PNG"):
    Image.new("RGB", (2, 2), color).save(data := io.BytesIO(), kind, lossless=True)
    return data.getvalue()


def data_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class Gltf(dict):
    """The JSON, with its one primitive and node at hand."""

    def __init__(self, **attributes):
        super().__init__(asset={"version": "2.0"}, accessors=[], bufferViews=[], scenes=[{"nodes": [0]}])
        self.binary, self.node = b"", {"mesh": 0}
        named = {name: self.accessor(values) for name, values in ({"POSITION": SQUARE} | attributes).items()}
        self.primitive = {"attributes": named, "indices": self.accessor(FACES.reshape(-1, 1))}
        self.update(nodes=[self.node], meshes=[{"primitives": [self.primitive]}])

    def view(self, data):
        self["bufferViews"].append({"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)})
        self.binary += data + bytes(-len(data) % 4)
        return len(self["bufferViews"]) - 1

    def accessor(self, values):
        kind = {1: "SCALAR", 16: "MAT4"}.get(values.shape[1], f"VEC{values.shape[1]}")
        fields = {"componentType": COMPONENTS[values.dtype.name], "count": len(values), "type": kind}
        self["accessors"].append({"bufferView": self.view(values.tobytes()), **fields})
        return len(self["accessors"]) - 1

    def texture(self, use, image=None):
        self.primitive["material"] = 0
        self.update(images=[{"uri": data_uri(image or picture())}], textures=[{"source": 0}])
        self["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0, **use}}}]
        return self

    def text(self):
        return json.dumps(self | {"buffers": [{"uri": data_uri(self.binary), "byteLength": len(self.binary)}]}).encode()

    def glb(self):
        text = json.dumps(self | {"buffers": [{"byteLength": len(self.binary)}]}).encode()
        chunks = (text + b" " * (-len(text) % 4), b"JSON"), (self.binary, b"BIN\0")
        body = b"".join(struct.pack("<I4s", len(data), kind) + data for data, kind in chunks)
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def ply(form, faces=((0, 1, 2, 3),), more=""):
    header = f"ply\nformat {form} 1.0\n{more}element vertex 4\n" + "".join(f"property float {a}\n" for a in "xyz")
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    if form == "ascii":
        rows = [*SQUARE.tolist(), *([len(face), *face] for face in faces)]
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    order = "<" if "little" in form else ">"
    lists = b"".join(struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    return header.encode() + SQUARE.astype(f"{order}f4").tobytes() + lists


def binary_stl(header=b"solid, as many binary files start", count=2):
    facets = b"".join(bytes(12) + SQUARE[face].tobytes() + bytes(2) for face in FACES)
    return header.ljust(80) + struct.pack("<I", count) + facets


def text_stl():
    loops = ("".join(f"vertex {x} {y} {z}\n" for x, y, z in SQUARE[face]) for face in FACES)
    facets = "".join(f"facet normal 0 0 1\nouter loop\n{loop}endloop\nendfacet\n" for loop in loops)
    return f"solid vertex\n{facets}endsolid vertex\n".encode()


def spz(version=3, count=1):
    """One Gaussian of degree 1 at (1, -2, 0.5), which is turned about z by a quarter."""
    place = b"".join(int(value * 4096).to_bytes(3, "little", signed=True) for value in (1, -2, 0.5))
    turn = bytes([127, 128, 218]) if version == 2 else struct.pack("<I", 3 << 30 | 511)
    tables = place, bytes([51]), bytes([255, 0, 51]), bytes([160, 176, 144]), turn, bytes([192, 128, 64] * 3)
    header = struct.pack("<4sIIBBBB", b"NGSP", version, count, 1, 12, 0, 6 * (version == 4))
    if version < 4:
        return gzip.compress(header + b"".join(tables), mtime=0)
    import zstandard

    streams = [zstandard.compress(table) for table in tables]
    sizes = b"".join(struct.pack("<QQ", len(each), len(table)) for each, table in zip(streams, tables, strict=True))
    return header + struct.pack("<I12x", 32) + sizes + b"".join(streams)


TEXTS = {
    "a.obj": (OBJ + "f 1/1 2/2 3/3 4/4\n").encode(),
    "a.off": b"OFF\n# a comment\n4 1 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n",
    "text.stl": text_stl(),
    "text.ply": ply("ascii"),
    "a.gltf": Gltf(TEXCOORD_0=SQUARE[:, :2].copy()).texture({}).text(),
}
BINARIES = {
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian", [(0, 1, 2), (0, 2, 3)]),
    "binary.stl": binary_stl(),
    "streamed.STL": binary_stl(count=0),
    "a.glb": Gltf().glb(),
}
