"""Light from the environment: filtered cube maps, and spherical Gaussians."""

from any3d.light.environment import Environment, prefilter
from any3d.light.filter_cubemap import diffuse_cubemap, specular_cubemap
from any3d.light.sg_inner_product import Lobes, sg_inner_product
from any3d.light.split_sum import split_sum

__all__ = ["Environment", "Lobes", "diffuse_cubemap", "prefilter", "sg_inner_product", "specular_cubemap", "split_sum"]
