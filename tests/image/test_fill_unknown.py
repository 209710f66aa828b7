import math

import pytest
import torch
from torch.testing import assert_close

from any3d import image
from any3d.image import twins


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (16, 16), (33, 5)])
@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_known_pixels_stay_and_unknown_ones_are_never_read(size, share, device):
    known = torch.rand(size) < share
    picture = torch.rand(*size, 2).masked_fill(~known[..., None], math.nan)
    filled = image.fill_unknown(picture.to(device), known.to(device)).cpu()
    assert torch.equal(filled[known], picture[known])
    assert_close(filled, twins.fill_unknown(picture, known))
