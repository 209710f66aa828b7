"""Python imports this at start-up when `any3d run` has put its folder on PYTHONPATH."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    try:
        from any3d.dropin import install_finder
    except ImportError:
        pass  # a child that runs in another environment, which has no any3d to serve
    else:
        install_finder()

    # This file hides the environment's own sitecustomize, which must still run.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
