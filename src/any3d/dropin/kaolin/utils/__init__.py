from . import testing

__all__ = ["testing"]
