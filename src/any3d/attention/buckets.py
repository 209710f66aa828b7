"""Variable-length attention without a kernel for it: sequences of about one length are padded and batched."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from any3d.attention.attend import attend_with
from any3d.attention.options import Options, nothing_attended
from any3d.attention.sequences import Sequences

_BUCKETS_PER_DOUBLING = 2
_SHORTEST_BUCKET = 16


class _Padded(NamedTuple):
    """[sequences, places]: the token in each place, and whether it belongs there. Padding repeats a real token."""

    tokens: np.ndarray
    real: np.ndarray

    @staticmethod
    def of(sequences: Sequences, chosen: np.ndarray, at_end: bool) -> "_Padded":
        """Padding goes on the side that is not aligned, so that one causal mask fits the whole bucket."""
        lengths = sequences.lengths[chosen, None]
        places = np.arange(lengths.max()) - (lengths.max() - lengths) * at_end
        clipped = places.clip(0, lengths - 1)
        return _Padded(sequences.starts[chosen, None] + clipped, clipped == places)


def attend_in_buckets(q: Tensor, k: Tensor, v: Tensor, queries: Sequences, keys: Sequences, options: Options) -> Tensor:
    """The number of buckets grows with the logarithm of the longest sequence, and not with the number of sequences."""
    kinds = np.where((queries.lengths > 0) & (keys.lengths > 0), _bucket(queries) * 2**16 + _bucket(keys), -1)
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds) if kind >= 0]
    if not members:
        return nothing_attended(q, k, v)
    q_layouts, k_layouts = (
        [_Padded.of(each, chosen, options.at_end) for chosen in members] for each in (queries, keys)
    )

    outs = [q.new_zeros(1, *v.shape[1:])]  # for the queries of a sequence without keys
    parts = _gather(q, q_layouts), _gather(k, k_layouts), _gather(v, k_layouts)
    for q_part, k_part, v_part, (_, real) in zip(*parts, k_layouts, strict=True):
        mask = None if real.all() else torch.from_numpy(real).to(q.device)[:, None, None]
        outs.append(attend_with(q_part, k_part, v_part, mask, options).flatten(0, 1))

    tokens, real = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*q_layouts, strict=True))
    places = np.zeros(queries.total, np.int64)
    places[tokens[real]] = 1 + np.flatnonzero(real)
    return torch.cat([outs[0].to(outs[1]), *outs[1:]]).index_select(0, torch.from_numpy(places).to(q.device))


def _bucket(sequences: Sequences) -> np.ndarray:
    return np.ceil(np.log2(sequences.lengths.clip(_SHORTEST_BUCKET)) * _BUCKETS_PER_DOUBLING).astype(np.int64)


def _gather(values: Tensor, layouts: list[_Padded]) -> list[Tensor]:
    """One gather for all buckets, since the gradient of each would be as large as `values`."""
    tokens = torch.from_numpy(np.concatenate([layout.tokens.ravel() for layout in layouts])).to(values.device)
    parts = values.index_select(0, tokens).split([layout.tokens.size for layout in layouts])
    return [part.unflatten(0, layout.tokens.shape) for part, layout in zip(parts, layouts, strict=True)]
