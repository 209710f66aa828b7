"""The splat ops in plain PyTorch: slow, short, of any float dtype, and differentiated by autograd.

They take one scene, and state what the kernels compute. The tests and `any3d doctor` compare the two in float64.
"""

from any3d.splat.twins.blend import blend, settled
from any3d.splat.twins.harmonics import harmonics
from any3d.splat.twins.project import covariance, lens, project
from any3d.splat.twins.traced import blend_surfels, blend_volumes, project_surfels
from any3d.splat.twins.training import neighbour_distances, selective_adam

__all__ = [
    "blend",
    "blend_surfels",
    "blend_volumes",
    "covariance",
    "harmonics",
    "lens",
    "neighbour_distances",
    "project",
    "project_surfels",
    "selective_adam",
    "settled",
]
