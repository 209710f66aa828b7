"""The octree of one chunk of a VXZ file, and the two filters of its attributes. `codes` are sorted Morton codes."""

import numpy as np

NO_PREDICTOR = -1
_CHILDREN = [[child for child in range(8) if mask >> child & 1] for mask in range(256)]
# The neighbours before a voxel, as steps back along x, y and z. The last of them that exists predicts it.
_BEHIND = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, 1, 1)


def encode_tree(codes: np.ndarray, depth: int) -> bytes:
    """A byte for each node, depth first, whose bits say which children it has."""
    starts, masks = [], []
    for level in range(1, depth + 1):
        parents, firsts = np.unique(codes >> 3, return_index=True)
        starts.append(parents << 3 * level)
        masks.append(np.bitwise_or.reduceat(1 << (codes & 7), firsts))
        codes = parents
    order = np.concatenate(starts[::-1]).argsort(kind="stable")  # so a node comes before its first child
    return np.concatenate(masks[::-1])[order].astype(np.uint8).tobytes()


def decode_tree(tree: bytes, depth: int) -> np.ndarray:
    waiting, codes = [(0, depth)], []
    for mask in tree:
        code, levels = waiting.pop()
        if levels == 1:
            codes += [8 * code + child for child in _CHILDREN[mask]]
        else:
            waiting += [(8 * code + child, levels - 1) for child in reversed(_CHILDREN[mask])]
    return np.array(codes, np.int64)


def predictors(kind: str, codes: np.ndarray, coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a filter: the row from which each row's difference is stored, and the order of the differences."""
    rows = np.arange(len(codes))
    before = np.full(len(codes), NO_PREDICTOR)
    if kind == "neighbor":
        strides = np.array([1 << 40, 1 << 20, 1])
        order = (keys := (coords + 1) @ strides).argsort()
        for step in _BEHIND:
            found = order[np.searchsorted(keys, keys - step @ strides, sorter=order)]
            before = np.where(keys[found] == keys - step @ strides, found, before)
    elif kind == "parent":
        # Each voxel after the first starts one subtree. The start of the subtree before it, under the same parent,
        # predicts it. The differences are stored parent by parent, depth first.
        shifts = (np.frexp(codes[1:] ^ codes[:-1])[1] - 1) // 3 * 3
        before[1:] = np.searchsorted(codes, codes[:-1] >> shifts << shifts)
        rows[1:] = 1 + np.lexsort((-shifts, codes[1:] >> shifts + 3 << shifts + 3))
    return before, rows


def to_differences(values: np.ndarray, before: np.ndarray, order: np.ndarray) -> np.ndarray:
    return (values - values[before] * (before != NO_PREDICTOR)[:, None])[order]


def from_differences(differences: np.ndarray, before: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Sums each chain of predictors, twice as far with each step."""
    values = differences[order.argsort()]
    while (is_chained := before != NO_PREDICTOR).any():
        values = values + values[before] * is_chained[:, None]
        before = np.where(is_chained, before[before], NO_PREDICTOR)
    return values
