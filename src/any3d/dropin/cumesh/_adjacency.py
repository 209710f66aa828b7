"""The lists that a CuMesh can be asked for. Each is made when it is first read, so the `get_` methods have no work."""

import functools
from typing import Any

import torch
from torch import Tensor

from any3d import surface
from any3d.surface.edges import edge_keys
from any3d.surface.pair_edges import half_edge_ends


class Lists:
    """Those of one state of the mesh."""

    def __init__(self, mesh: surface.Surface) -> None:
        self.mesh = mesh

    @functools.cached_property
    def edges(self) -> Tensor:
        return surface.edges(self.mesh.faces)[0]

    @functools.cached_property
    def boundaries(self) -> surface.Boundaries:
        return surface.boundaries(self.mesh.faces)

    @functools.cached_property
    def parts(self) -> Tensor:
        return surface.components(self.mesh.faces)


class Adjacency:
    _lists: Lists

    def _on_demand(self) -> None:
        """Does nothing, since the list is made when it is read."""

    get_edges = get_boundary_info = get_boundary_loops = _on_demand
    get_vertex_face_adjacency = get_vertex_edge_adjacency = get_vertex_boundary_adjacency = _on_demand
    get_edge_face_adjacency = get_manifold_face_adjacency = get_manifold_boundary_adjacency = _on_demand
    get_connected_components = get_boundary_connected_components = _on_demand
    compute_face_normals = compute_vertex_normals = _on_demand

    @property
    def num_edges(self) -> int:
        return len(self._lists.edges)

    @property
    def num_boundaries(self) -> int:
        return len(self._lists.boundaries.ends)

    @property
    def num_conneted_components(self) -> int:  # spelt as in the original
        return int(self._lists.parts.max()) + 1 if len(self._lists.parts) else 0

    @property
    def num_boundary_conneted_components(self) -> int:
        return len(self._lists.boundaries.is_loop)

    @property
    def num_boundary_loops(self) -> int:
        return int(self._lists.boundaries.is_loop.sum())

    def read_face_normals(self) -> Tensor:
        return surface.face_normals(*self._lists.mesh)

    def read_vertex_normals(self) -> Tensor:
        """Where the normals round a vertex cancel, it takes that of its first face."""
        vertices, faces = self._lists.mesh
        normals = surface.vertex_normals(vertices, faces)
        is_lost = ~normals.any(1)
        rows, corners = is_lost[faces].nonzero().T
        firsts = rows.new_full((len(vertices),), len(faces)).scatter_reduce_(
            0, faces[rows, corners].long(), rows, "amin"
        )
        is_lost &= firsts < len(faces)
        normals[is_lost] = surface.face_normals(vertices, faces[firsts[is_lost]])
        return normals

    def read_edges(self) -> Tensor:
        return self._lists.edges.clone()

    def read_boundaries(self) -> Tensor:
        """The rows of the open edges among all edges."""
        keys, wanted = edge_keys(*self._lists.edges.T), edge_keys(*self._lists.boundaries.ends.T)
        return torch.searchsorted(keys, wanted, out_int32=True)

    def read_manifold_face_adjacency(self) -> Tensor:
        faces = self._lists.mesh.faces
        partners = surface.pair_edges(faces).view(-1)
        firsts = (partners > torch.arange(len(partners), device=faces.device)).nonzero()[:, 0]
        firsts = firsts[edge_keys(*half_edge_ends(faces, firsts).T).argsort()]
        return torch.stack([firsts.int(), partners[firsts]], 1) // 3

    def read_manifold_boundary_adjacency(self) -> Tensor:
        """The pairs of open edges that follow each other, in the order of the vertices at which they meet."""
        ends, neighbours, _, _ = self._lists.boundaries
        own = torch.arange(len(ends), dtype=torch.int32, device=ends.device)[:, None].expand_as(ends)
        is_first = neighbours > own
        return torch.stack([own, neighbours], 2)[is_first][ends[is_first].argsort()]

    def read_connected_components(self) -> tuple[int, Tensor]:
        return self.num_conneted_components, self._lists.parts.clone()

    def read_boundary_connected_components(self) -> tuple[int, Tensor]:
        return self.num_boundary_conneted_components, self._lists.boundaries.chains.clone()

    def read_boundary_loops(self) -> tuple[int, Tensor, Tensor]:
        """Their number, the rows of their edges among all edges, and where each loop starts in that list."""
        _, _, chains, is_loop = self._lists.boundaries
        loops, order = chains[is_loop[chains]].sort(stable=True)
        sizes = loops.unique_consecutive(return_counts=True)[1]
        return len(sizes), self.read_boundaries()[is_loop[chains]][order], offsets_of(sizes)

    def read_all_cache(self) -> dict[str, Any]:
        _, loops, offsets = self.read_boundary_loops()
        return {
            "face_normals": self.read_face_normals(),
            "vertex_normals": self.read_vertex_normals(),
            "edges": self.read_edges(),
            "boundaries": self.read_boundaries(),
            "manifold_face_adj": self.read_manifold_face_adjacency(),
            "manifold_bound_adj": self.read_manifold_boundary_adjacency(),
            "conn_comp_ids": self.read_connected_components()[1],
            "bound_conn_comp_ids": self.read_boundary_connected_components()[1],
            "loop_boundaries": loops,
            "loop_boundaries_offset": offsets,
        }


def offsets_of(sizes: Tensor) -> Tensor:
    return torch.nn.functional.pad(sizes.cumsum(0, dtype=torch.int32), (1, 0))
