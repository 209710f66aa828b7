"""Every name that TRELLIS, SAM-3D-Objects, EmbodiedGen, InstantMesh and utils3d take from the served libraries."""

import pkgutil
import re

import pytest

NAMES = """
diff_gaussian_rasterization: GaussianRasterizationSettings GaussianRasterizer
flash_attn: flash_attn_func flash_attn_kvpacked_func flash_attn_qkvpacked_func flash_attn_varlen_func
    flash_attn_varlen_kvpacked_func flash_attn_varlen_qkvpacked_func
gsplat.cuda._wrapper: spherical_harmonics
gsplat.distributed: cli
gsplat.optimizers: SelectiveAdam
gsplat: rasterization
gsplat.rendering: rasterization
gsplat.strategy: DefaultStrategy MCMCStrategy
kaolin.io.gltf: import_mesh
kaolin.io.obj: import_mesh
kaolin.io.off: import_mesh
kaolin.ops.mesh: face_normals index_vertices_by_faces
kaolin.render.camera: Camera CameraExtrinsics PinholeIntrinsics
kaolin.render.camera.Camera: from_args
kaolin.render.easy_render.RenderPass: albedo diffuse normals render
kaolin.render.easy_render: render_mesh
kaolin.render.lighting: SgLightingParameters sg_direction_from_azimuth_elevation
kaolin.render.materials: PBRMaterial
kaolin.utils.testing: check_tensor
kaolin.visualize: IpyTurntableVisualizer
nvdiffrast.torch: DepthPeeler RasterizeCudaContext RasterizeGLContext antialias interpolate rasterize texture
pytorch3d.renderer: BlendParams HeterogeneousRayBundle MeshRasterizer MeshRenderer PerspectiveCameras
    RasterizationSettings RayBundle SoftSilhouetteShader TexturesAtlas TexturesVertex look_at_view_transform
    ray_bundle_to_ray_points
pytorch3d.renderer.camera_utils: camera_to_eye_at_up
pytorch3d.renderer.cameras: CamerasBase PerspectiveCameras
pytorch3d.renderer.mesh.textures: TexturesVertex
pytorch3d.structures: Meshes Pointclouds join_meshes_as_scene
pytorch3d.transforms: Rotate Scale Transform3d Translate axis_angle_to_quaternion matrix_to_quaternion
    quaternion_invert quaternion_multiply quaternion_to_matrix
pytorch3d.vis.plotly_vis: AxisArgs Lighting _add_camera_trace _add_pointcloud_trace _add_ray_bundle_trace
    _is_ray_bundle _scale_camera_to_bounds _update_axes_bounds
spconv.pytorch.ConvAlgo: MaskImplicitGemm Native
spconv.pytorch: SparseConv3d SparseConvTensor SparseInverseConv3d SubMConv3d
xformers.ops.fmha.BlockDiagonalMask: from_seqlens
xformers.ops.fmha: _set_use_fa3
xformers.ops: memory_efficient_attention
"""


def needs_the_python_layer(owner, name):
    """Without pytorch3d's own Python layer these can only be imported, as docs/compatibility.md says."""
    return owner.startswith("pytorch3d") and owner != "pytorch3d.transforms" and name != "look_at_view_transform"


@pytest.mark.parametrize(("owner", "names"), re.findall(r"(\S+): (.*(?:\n    .*)*)", NAMES), ids=lambda text: text[:30])
def test_it_resolves_and_is_no_placeholder(owner, names):
    for name in names.split():
        value = getattr(pkgutil.resolve_name(owner), name)
        if type(value).__name__ == "_Absent":
            assert needs_the_python_layer(owner, name), name
            with pytest.raises(ImportError, match="any3d install pytorch3d"):
                value()
