"""The two records of plot settings are real, because programs fill them in as they are imported."""

from typing import NamedTuple

from .._absent import absent

__getattr__ = absent(
    __name__,
    "_add_camera_trace _add_pointcloud_trace _add_ray_bundle_trace _is_ray_bundle _scale_camera_to_bounds "
    "_update_axes_bounds plot_scene",
)


class AxisArgs(NamedTuple):
    showgrid: bool = False
    zeroline: bool = False
    showline: bool = False
    ticks: str = ""
    showticklabels: bool = False
    backgroundcolor: str = "#fff"
    showaxeslabels: bool = False


class Lighting(NamedTuple):
    ambient: float = 0.8
    diffuse: float = 1.0
    fresnel: float = 0.0
    specular: float = 0.0
    roughness: float = 0.5
    facenormalsepsilon: float = 1e-6
    vertexnormalsepsilon: float = 1e-12
