import DracoPy
import numpy as np
import pytest

from any3d.io.images import pixels
from reading.model_files import FACES, SQUARE, Gltf, picture

UV = SQUARE[:, :2].copy()
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]


@pytest.fixture
def part(read):
    def part(file):
        model = read("a.glb", file.glb())
        assert len(model.parts) == 1 and not model.warnings
        return model.parts[0]

    return part


def assert_square(part, places):
    np.testing.assert_allclose(part.corners, places[FACES], atol=1e-6)


def test_nodes_place_their_children(part):
    file = Gltf()
    file.node["scale"] = [2, 3, 1]
    file["nodes"] += [{"children": [0], "rotation": QUARTER_TURN, "translation": [0, 0, 5]}]
    file["scenes"] = [{"nodes": [1]}]
    assert_square(part(file), SQUARE[:, [1, 0, 2]] * [-3, 2, 1] + [0, 0, 5])


def test_a_mirrored_node_keeps_its_front(part):
    file = Gltf()
    file.node["scale"] = [-1, 1, 1]
    a, b, c = part(file).corners.swapaxes(0, 1)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 2


def test_normalised_integers_are_scaled(part):
    file = Gltf(POSITION=np.int16(SQUARE * -32767), TEXCOORD_0=np.uint16(UV * 65535)).texture({})
    for accessor in file["accessors"][:2]:
        accessor["normalized"] = True
    file["extensionsRequired"] = ["KHR_mesh_quantization"]
    assert_square(found := part(file), -SQUARE)
    assert (found.uv("baseColor") == (UV * [1, -1] + [0, 1])[FACES]).all()


def test_sparse_accessors_and_default_morph_weights(part):
    file = Gltf()
    indices, values = file.view(np.uint16([2]).tobytes()), file.view(np.float32([0, 0, 4]).tobytes())
    sparse = {"count": 1, "indices": {"bufferView": indices, "componentType": 5123}, "values": {"bufferView": values}}
    file["accessors"].append({"componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse})
    file.primitive["targets"], file["meshes"][0]["weights"] = [{"POSITION": 2}], [0.5]
    assert_square(part(file), SQUARE + np.outer([0, 0, 1, 0], [0, 0, 2]))


def test_a_skin_moves_its_vertices_and_ignores_its_node(part):
    file = Gltf(JOINTS_0=np.uint8([[0, 1, 0, 0]] * 4), WEIGHTS_0=np.float32([[0.25, 0.75, 0, 0]] * 4))
    file.node.update(skin=0, translation=[9, 9, 9])
    file["nodes"] += [{"translation": [4, 0, 0]}, {"translation": [0, 8, 0]}]
    binds = np.tile(np.eye(4, dtype="f4").ravel(), (2, 1))
    binds[1, 13] = -4
    file["skins"] = [{"joints": [1, 2], "inverseBindMatrices": file.accessor(binds)}]
    assert_square(part(file), SQUARE + np.array([1, 3, 0]))


def test_instances(part):
    file = Gltf()
    shifts = file.accessor(np.float32([[0, 0, 1], [0, 0, 2]]))
    file.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": shifts}}}
    assert part(file).corners[:, 0, 2].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans_face_one_way(mode, order, part):
    file = Gltf(POSITION=SQUARE[order])
    del file.primitive["indices"]
    file.primitive["mode"] = mode
    a, b, c = part(file).corners.swapaxes(0, 1)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1]] * 2


def test_a_texture_follows_its_set_and_its_transform(part):
    moved = {"offset": [0.5, 0.25], "scale": [2, 3], "rotation": np.pi / 2}
    file = Gltf(TEXCOORD_0=0 * UV, TEXCOORD_1=UV).texture(
        {"texCoord": 1, "extensions": {"KHR_texture_transform": moved}}
    )
    wanted = np.stack([3 * UV[:, 1] + 0.5, 1 - (0.25 - 2 * UV[:, 0])], 1)
    np.testing.assert_allclose(part(file).uv("baseColor"), wanted[FACES], atol=1e-6)


def test_a_webp_texture(part):
    file = Gltf(TEXCOORD_0=UV).texture({}, picture((1, 2, 3), "WEBP"))
    file.update(textures=[{"extensions": {"EXT_texture_webp": {"source": 0}}}], extensionsRequired=["EXT_texture_webp"])
    assert pixels(part(file).material.textures["baseColor"].image)[0, 0].tolist() == [1, 2, 3]


def test_a_specular_glossy_material_keeps_its_colour(part):
    file = Gltf(TEXCOORD_0=UV).texture({}, picture((200, 100, 0)))
    fields = {"diffuseTexture": {"index": 0}, "specularFactor": [0.04] * 3}
    file["materials"] = [{"extensions": {"KHR_materials_pbrSpecularGlossiness": fields}}]
    assert pixels(part(file).material.textures["baseColor"].image)[0, 0].tolist() == [200, 100, 0]


def test_nodes_share_one_image(read):
    file = Gltf(TEXCOORD_0=UV).texture({})
    file.update(nodes=[{"mesh": 0}] * 3, scenes=[{"nodes": [0, 1, 2]}])
    first, *others = (part.material.textures["baseColor"].image for part in read("a.glb", file.glb()).parts)
    assert len(others) == 2 and all(other is first for other in others)


def test_draco(part):
    file, name = Gltf(), "KHR_draco_mesh_compression"
    packed = file.view(DracoPy.encode(SQUARE, np.uint32(FACES), preserve_order=True))
    for accessor in file["accessors"]:
        del accessor["bufferView"]
    file.primitive["extensions"] = {name: {"bufferView": packed, "attributes": {"POSITION": 0}}}
    file["extensionsRequired"] = [name]
    assert_square(part(file), SQUARE)


def test_what_is_not_honoured_is_named(read):
    file = Gltf(TEXCOORD_0=UV).texture({}, b"\xabKTX 20\xbb" + bytes(80))
    file.update(extensionsUsed=["KHR_materials_sheen"], animations=[{}])
    said = " ".join(read("a.gltf", file.text()).warnings)
    assert all(word in said for word in ("KTX2", "KHR_materials_sheen", "animations"))
    file["extensionsRequired"] = ["EXT_meshopt_compression"]
    with pytest.raises(ValueError, match="requires EXT_meshopt_compression"):
        read("a.gltf", file.text())
