"""The attention of xformers, served by `any3d.attention`."""

from any3d.dropin.metadata import VERSIONS

__version__ = VERSIONS["xformers"]
