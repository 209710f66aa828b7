import torch

from any3d.runtime.checks import CHECKS


def wave_primitives():
    """This kernel takes nothing from a user, so its self-check is all that can reach it."""
    assert CHECKS["wave primitives"].run(torch.device("cpu")) == 0
