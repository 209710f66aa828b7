"""NAF, the upsampler of features that is all that Pixal3D needs of us beyond TRELLIS.2's libraries."""

import torch
from driving import ON_GPU, noise, stage, start

from any3d.attention import twins
from any3d.checking import relative_error

args = start()
model = torch.hub.load(str(args.checkout), "naf", source="local", pretrained=False, device="cuda").eval()
picture = noise("picture", 1, 3, 512, 512).sigmoid()
with torch.no_grad():
    side = 512 if ON_GPU else 128
    with stage("NAF"):
        assert model(picture, noise("features", 1, 1024, 32, 32), (side, side)).isfinite().all()

    small = picture[..., :80, :80], noise("features", 1, 64, 10, 10), (40, 40)
    got = model(*small)
    from src.layers import attentions

    attentions.na2d = lambda *qkv, kernel_size, dilation, **more: twins.attend_neighbours(
        *(each.cpu() for each in qkv), kernel_size, dilation
    )
    assert relative_error(got, model(*small)) < 1e-3
