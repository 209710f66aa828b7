"""Another name of `any3d.installer.pytorch`. It is a file, so that `python -m` can start it."""

import sys

from any3d.installer.pytorch import choices, index_of, is_rocm_build, main

__all__ = ["choices", "index_of", "is_rocm_build", "main"]

if __name__ == "__main__":
    sys.exit(main())
