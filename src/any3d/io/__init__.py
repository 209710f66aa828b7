"""Reading models and splats, for the commands and the served kaolin. A faulty file raises a ValueError."""

from any3d.io.model import Material, Model, Part, Texture
from any3d.io.read import holds_gaussians, read_gaussians, read_model

__all__ = ["Material", "Model", "Part", "Texture", "holds_gaussians", "read_gaussians", "read_model"]
