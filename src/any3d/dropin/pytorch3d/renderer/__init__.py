from .._absent import absent
from .cameras import camera_position_from_spherical_angles, look_at_rotation, look_at_view_transform

__all__ = ["camera_position_from_spherical_angles", "look_at_rotation", "look_at_view_transform"]
__getattr__ = absent(
    __name__,
    "BlendParams FoVPerspectiveCameras HardPhongShader HeterogeneousRayBundle MeshRasterizer MeshRenderer "
    "PerspectiveCameras PointLights RasterizationSettings RayBundle SoftSilhouetteShader TexturesAtlas TexturesUV "
    "TexturesVertex ray_bundle_to_ray_points",
)
