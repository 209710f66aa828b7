"""Adding tensors that lie on different cells."""

import torch

from .core import SparseConvTensor


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum on the union of the cells, in their order. It keeps the largest operand's keys for inverse layers."""
    largest = max(tens, key=lambda tensor: len(tensor.indices))
    kinds = [(tensor.spatial_shape, tensor.batch_size, tensor.features.shape[1]) for tensor in tens]
    if kinds.count(kinds[0]) != len(kinds):
        raise ValueError(f"sparse_add: the grid, batch size and channels must be the same, got {kinds}")
    indices, rows = torch.cat([tensor.indices for tensor in tens]).unique(dim=0, return_inverse=True)
    features = torch.cat([tensor.features for tensor in tens])
    total = features.new_zeros(len(indices), features.shape[1]).index_add(0, rows, features)
    return SparseConvTensor(
        total, indices, largest.spatial_shape, largest.batch_size, indice_dict={**largest.indice_dict}
    )


sparse_add_hash_based = sparse_add
