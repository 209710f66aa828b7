import sys

from any3d.cli import main

sys.exit(main())
