"""nvdiffrast's interface, served by any3d."""

__version__ = "0.4.0"
