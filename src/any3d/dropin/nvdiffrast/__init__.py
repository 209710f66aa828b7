"""nvdiffrast's interface, served by any3d."""

from any3d.dropin.libraries import LIBRARIES

__version__ = LIBRARIES["nvdiffrast"].version
