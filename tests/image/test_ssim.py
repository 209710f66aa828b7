import pytest
import torch

from any3d.checking import worst_twin_error
from any3d.image import ssim, twins


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 3, 33, 65), (1, 2, 13, 17, 5), (1, 1, 2, 3, 40)], ids=str)
def test_it_agrees_with_its_twin(shape, device):
    assert worst_twin_error(ssim, twins.ssim, list(torch.rand(2, *shape, device=device))) < 1e-4


def test_a_picture_is_wholly_like_itself_and_an_empty_one_works(device):
    picture = torch.rand(1, 20, 30, 3, device=device).permute(0, 3, 1, 2)
    assert (ssim(picture, picture) - 1).abs().max() < 1e-5 and ssim(picture[:0], picture[:0]).shape == (0, 3, 20, 30)
    with pytest.raises(ValueError, match=r"a must .*\[batch, channels"):
        ssim(picture[0], picture[0])
