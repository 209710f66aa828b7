"""Three cases from TRELLIS, on a GPU: its largest sparse layer, a new layer on a cold cache, and windowed attention.

python benchmarks/trellis.py
"""

import os
import tempfile
import time

import torch
import torch.nn.functional as F
from workloads import median_ms, peak_megabytes, surface

from any3d import attention, sparse

HALF = {"device": "cuda", "dtype": torch.float16}


def decoder_indices(rows=2_700_000, size=256):
    """A thick shell, as two rounds of subdividing a surface's voxels give."""
    points = (surface(1_000_000, None) * 0.48 + 0.5) * (size // 4)
    shell = points.int().unique(dim=0).cuda()
    cells = (shell[:, None] * 4 + torch.cartesian_prod(*[torch.arange(4).to(shell)] * 3)).view(-1, 3)
    items = -(-rows // len(cells))
    return torch.cat([F.pad(cells, (1, 0), value=item) for item in range(items)])[:rows], (size,) * 3, items


def first_step_seconds(neighbours, inputs, outputs):
    features = torch.randn(neighbours.source.count, inputs, **HALF, requires_grad=True)
    weight = torch.randn(outputs, 3, 3, 3, inputs, **HALF, requires_grad=True)
    torch.cuda.synchronize()
    start = time.perf_counter()
    out = sparse.convolve(features, weight, neighbours)
    torch.cuda.synchronize()
    forward = time.perf_counter() - start
    out.backward(out.detach())
    torch.cuda.synchronize()
    return forward, time.perf_counter() - start


def sparse_layers():
    indices, shape, items = decoder_indices()
    small = sparse.submanifold(sparse.Sites(indices[:20_000], shape, items), 3)
    for name, channels in (("the first layer, with Triton's start", (128, 128)), ("a new layer", (768, 192))):
        forward, step = first_step_seconds(small, *channels)
        print(f"cold cache, {name}: {forward:.2f} s, and {step:.2f} s with its gradients")

    features, weight = torch.randn(len(indices), 192, **HALF), torch.randn(96, 3, 3, 3, 192, **HALF)

    def layer():
        return sparse.convolve(features, weight, sparse.submanifold(sparse.Sites(indices, shape, items), 3))

    extra = peak_megabytes(layer) - len(indices) * 96 * 2 / 2**20
    print(f"192 to 96 with the map: {median_ms(layer, 'cuda'):.2f} ms, {extra:.0f} MB beyond input and output")


def windows():
    lengths = torch.randint(1, 513, (500,))
    starts, longest = F.pad(lengths.cumsum(0), (1, 0)).int().cuda(), int(lengths.max())
    q, k, v = torch.randn(int(lengths.sum()), 3, 12, 64, **HALF).unbind(1)
    kernel = torch.ops.aten._flash_attention_forward
    theirs = median_ms(lambda: kernel(q, k, v, starts, starts, longest, longest, 0.0, False, False), "cuda")
    ours = median_ms(lambda: attention.attend_varlen(q, k, v, starts), "cuda")
    print(f"500 windows: {ours:.3f} ms, and {theirs:.3f} ms for PyTorch's own kernel")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ANY3D_CACHE=folder, TRITON_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1", AMD_COMGR_CACHE="0")
        sparse_layers()
        windows()
