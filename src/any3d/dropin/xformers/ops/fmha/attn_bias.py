"""The masks of `memory_efficient_attention`. Each knows how to attend under itself."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from any3d import attention
from any3d.op.arguments import shape_error


class AttentionBias(ABC):
    causality: ClassVar[dict[str, Any]] = {}
    """As arguments of `attend`."""

    @abstractmethod
    def attend(self, q: Tensor, k: Tensor, v: Tensor, rank: int, **options: Any) -> Tensor:
        """On [batch, tokens, heads, size]. `rank` is the number of axes that the caller's tensors had."""

    def to(self, device: Any) -> "AttentionBias":
        return self

    def materialize(self, shape: Sequence[int], dtype: torch.dtype = torch.float32, device: Any = "cpu") -> Tensor:
        """0 where a query sees a key, and -inf elsewhere."""
        return self._seen(*shape[-2:]).to(device, dtype).log().expand(*shape)

    def _seen(self, queries: int, keys: int) -> Tensor:
        seen = torch.ones(queries, keys, dtype=torch.bool)
        return seen.tril(keys - queries if self.causality["align"] == "end" else 0) if self.causality else seen


class TensorBias(AttentionBias):
    def __init__(self, bias: Tensor | None = None) -> None:
        self._bias = bias

    def attend(self, q: Tensor, k: Tensor, v: Tensor, rank: int, **options: Any) -> Tensor:
        bias = self._bias
        if bias is not None and bias.ndim == rank != 4:
            bias = bias.unsqueeze(1).flatten(1, -3)
        return attention.attend(q, k, v, bias, **self.causality, **options)

    def to(self, device: Any) -> "TensorBias":
        return self if self._bias is None else type(self)(self._bias.to(device))

    def materialize(self, shape: Sequence[int], dtype: torch.dtype = torch.float32, device: Any = "cpu") -> Tensor:
        mask = super().materialize(shape, dtype, device)
        return mask if self._bias is None else mask + self._bias.to(mask)


class LowerTriangularMaskWithTensorBias(TensorBias):
    causality: ClassVar = {"causal": True, "align": "start"}


class LowerTriangularMask(TensorBias):
    causality: ClassVar = {"causal": True, "align": "start"}

    def __init__(self, device: Any = None) -> None:
        super().__init__()

    def add_bias(self, bias: Tensor) -> LowerTriangularMaskWithTensorBias:
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularFromBottomRightMask(TensorBias):
    causality: ClassVar = {"causal": True, "align": "end"}


class _SeqLenInfo:
    def __init__(self, lengths: Any) -> None:
        self.sequences = attention.Sequences.from_lengths(lengths)
        self.seqstart_py, self.max_seqlen = self.sequences.starts.tolist(), self.sequences.longest

    def intervals(self) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(self.seqstart_py)

    def split(self, x: Tensor, batch_sizes: Sequence[int] | None = None) -> list[Tensor]:
        """[1, tokens, ...] as a [batch size, length, ...] tensor for each of `batch_sizes`, which are 1 by default."""
        if x.shape[:2] != (1, self.sequences.total):
            raise shape_error("BlockDiagonalMask.split", "the tensor", f"[1, {self.sequences.total}, ...]", x)
        sizes = batch_sizes or [1] * len(self.sequences.lengths)
        lengths = [int(self.sequences.lengths[first]) for first in itertools.accumulate(sizes[:-1], initial=0)]
        parts = x[0].split([size * length for size, length in zip(sizes, lengths, strict=True)])
        return [part.unflatten(0, shape) for part, *shape in zip(parts, sizes, lengths, strict=True)]


class BlockDiagonalMask(AttentionBias):
    """For sequences that lie end to end in a batch of one."""

    def __init__(
        self, q_seqinfo: _SeqLenInfo, k_seqinfo: _SeqLenInfo, _batch_sizes: Sequence[int] | None = None
    ) -> None:
        self.q_seqinfo, self.k_seqinfo, self._batch_sizes = q_seqinfo, k_seqinfo, _batch_sizes

    @classmethod
    def from_seqlens(cls, q_seqlen: Any, kv_seqlen: Any = None, *, device: Any = None) -> "BlockDiagonalMask":
        queries = _SeqLenInfo(q_seqlen)
        return cls(queries, queries if kv_seqlen is None else _SeqLenInfo(kv_seqlen))

    @classmethod
    def from_tensor_list(cls, tensors: Sequence[Tensor]) -> tuple["BlockDiagonalMask", Tensor]:
        """The mask for [batch, length, ...] tensors, and all their tokens in a batch of one."""
        info = _SeqLenInfo([tensor.shape[1] for tensor in tensors for _ in range(len(tensor))])
        return cls(info, info, list(map(len, tensors))), torch.cat([tensor.flatten(0, 1) for tensor in tensors])[None]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, rank: int, **options: Any) -> Tensor:
        if len(q) != 1 or len(k) != 1:
            raise ValueError(f"{type(self).__name__}: the batch must have size 1, got {len(q)} and {len(k)}")
        starts = self.q_seqinfo.sequences, self.k_seqinfo.sequences
        options |= self.causality
        return attention.attend_varlen(q.squeeze(0), k.squeeze(0), v.squeeze(0), *starts, **options)

    def split_queries(self, tensor: Tensor) -> list[Tensor]:
        return self.q_seqinfo.split(tensor, self._batch_sizes)

    split = split_queries

    def split_kv(self, tensor: Tensor) -> list[Tensor]:
        return self.k_seqinfo.split(tensor, self._batch_sizes)

    def make_causal(self) -> "BlockDiagonalMask":
        return BlockDiagonalCausalMask(self.q_seqinfo, self.k_seqinfo, self._batch_sizes)

    def make_causal_from_bottomright(self) -> "BlockDiagonalMask":
        return BlockDiagonalCausalFromBottomRightMask(self.q_seqinfo, self.k_seqinfo, self._batch_sizes)

    def _seen(self, queries: int, keys: int) -> Tensor:
        sizes = zip(self.q_seqinfo.sequences.lengths, self.k_seqinfo.sequences.lengths, strict=True)
        return torch.block_diag(*(AttentionBias._seen(self, int(rows), int(columns)) for rows, columns in sizes))


class BlockDiagonalCausalMask(BlockDiagonalMask):
    causality: ClassVar = {"causal": True, "align": "start"}


class BlockDiagonalCausalFromBottomRightMask(BlockDiagonalMask):
    causality: ClassVar = {"causal": True, "align": "end"}
