"""Light from the environment."""

from any3d.light.sg_inner_product import Lobes, sg_inner_product

__all__ = ["Lobes", "sg_inner_product"]
