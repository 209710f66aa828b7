"""spconv's table of integer keys."""

import torch
from torch import Tensor


class HashTable:
    """Sorted keys and a binary search. It grows as needed, so `max_size` sets no limit."""

    def __init__(
        self, device: torch.device, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        if key_dtype not in (torch.int32, torch.int64):
            raise TypeError(f"HashTable: key_dtype must be int32 or int64, got {key_dtype}")
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self._keys, self._values = (torch.empty(0, dtype=dtype, device=device) for dtype in (key_dtype, value_dtype))

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        """A key keeps the first value that it was given."""
        values = self._values.new_zeros(len(keys)) if values is None else values.to(self.value_dtype)
        keys, order = torch.cat([self._keys, keys.to(self.key_dtype)]).sort(stable=True)
        self._keys, counts = keys.unique_consecutive(return_counts=True)
        self._values = torch.cat([self._values, values])[order[counts.cumsum(0) - counts]]

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The values, and which keys are missing."""
        places, missing = self._find(keys)
        values = self._values.new_zeros(len(keys)) if values is None else values
        values[~missing] = self._values[places]
        return values, missing

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Set the values of the keys that are there, and tell which are not."""
        places, missing = self._find(keys)
        self._values[places] = values[~missing]
        return missing.to(torch.uint8)

    def assign_arange_(self) -> Tensor:
        """Number the keys from 0, and give their count."""
        self._values = torch.arange(len(self._keys)).to(self._values)
        return self._keys.new_tensor([len(self._keys)])

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """The keys, the values and their count."""
        kept = slice(None if max_size < 0 else max_size)
        return self._keys[kept].clone(), self._values[kept].clone(), self._keys.new_tensor([len(self._keys[kept])])

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        places = torch.searchsorted(self._keys, keys)
        missing = places == torch.searchsorted(self._keys, keys, right=True)
        return places[~missing], missing
