"""Probes for faults of PyTorch's own that are known on ROCm, and that the pipelines run into."""

import torch
import torch.nn.functional as F

from any3d.checking import Check, worst_twin_error


def _tall_matmul(device: torch.device) -> float:
    """On gfx1201, rows past 2^19 have been reported to come out wrong, with no error."""
    shapes = [(600_000, 16, 24), (9_500_000, 4, 4)] if device.type == "cuda" else [(600_000, 16, 24)]
    return max(
        worst_twin_error(
            F.linear, F.linear, [torch.rand(rows, inputs).to(device), torch.rand(outputs, inputs).to(device)]
        )
        for rows, inputs, outputs in shapes
    )


def _fused_attention(device: torch.device) -> float:
    """On Radeon cards PyTorch may fall back to an attention whose memory grows with the square of the tokens."""
    attend, dtype = F.scaled_dot_product_attention, torch.float16 if device.type == "cuda" else torch.float32
    if device.type == "cuda":
        heads, tokens = 16, 4096
        q = torch.randn(1, heads, tokens, 64, device=device, dtype=dtype, requires_grad=True)
        torch.cuda.reset_peak_memory_stats(device)
        attend(q, q, q).sum().backward()
        if (peak := torch.cuda.max_memory_allocated(device)) >= heads * tokens**2 * q.element_size():
            raise AssertionError(f"{tokens} tokens took {peak / 2**20:.0f} MiB, so the whole score matrix was stored")
    return worst_twin_error(attend, attend, [torch.randn(1, 2, 300, 64).to(device, dtype) for _ in range(3)])


CHECKS = {
    "PyTorch: tall matmul": Check(
        _tall_matmul,
        1e-3,
        "PyTorch's own float32 matrix product is wrong above 2^19 rows here. Update ROCm and PyTorch; until then, run "
        "linear layers in float16 or bfloat16, or on at most 500,000 rows at a time.",
    ),
    "PyTorch: fused attention": Check(
        _fused_attention,
        1e-2,
        "On a Radeon card, set TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL=1. If that is set, update ROCm and PyTorch.",
    ),
}
