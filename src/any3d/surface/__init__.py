"""Making and mending meshes: isosurfaces, queries, repair, simplifying, remeshing, unwrapping and baking.

`vertices` is float [vertices, 3], and `faces` is integer [faces, 3], with at most 2^28 rows. Mixed winding, open edges,
edges with more than two faces and empty meshes are normal input. An index out of range is an error.
"""

from any3d.surface.bake import Baked, bake
from any3d.surface.boundaries import Boundaries, boundaries
from any3d.surface.build_bvh import Bvh, build_bvh
from any3d.surface.charts import charts
from any3d.surface.closest_to_faces import closest_to_faces
from any3d.surface.components import components, split_creases, split_non_manifold
from any3d.surface.dual_grid_quads import dual_grid_quads, dual_grid_to_mesh
from any3d.surface.edges import edges
from any3d.surface.fill_holes import fill_holes
from any3d.surface.fill_vertices import fill_vertices
from any3d.surface.inputs import Surface
from any3d.surface.isosurface import dual_marching_cubes, marching_cubes
from any3d.surface.keep_faces import keep_faces
from any3d.surface.mesh_to_dual_grid import DualGrid, mesh_to_dual_grid
from any3d.surface.normals import face_normals, vertex_normals
from any3d.surface.paints import Paint, Spots, texture_paint, vertex_paint, voxel_paint
from any3d.surface.pair_edges import pair_edges
from any3d.surface.queries import Hits, cast_rays, closest_point, signed_distance, snap
from any3d.surface.remesh import remesh
from any3d.surface.removal import (
    remove_degenerate_faces,
    remove_duplicate_faces,
    remove_non_manifold_faces,
    remove_small_parts,
)
from any3d.surface.simplify import simplify
from any3d.surface.unify_winding import unify_winding
from any3d.surface.unwrap import Unwrapped, unwrap

__all__ = [
    "Baked",
    "Boundaries",
    "Bvh",
    "DualGrid",
    "Hits",
    "Paint",
    "Spots",
    "Surface",
    "Unwrapped",
    "bake",
    "boundaries",
    "build_bvh",
    "cast_rays",
    "charts",
    "closest_point",
    "closest_to_faces",
    "components",
    "dual_grid_quads",
    "dual_grid_to_mesh",
    "dual_marching_cubes",
    "edges",
    "face_normals",
    "fill_holes",
    "fill_vertices",
    "keep_faces",
    "marching_cubes",
    "mesh_to_dual_grid",
    "pair_edges",
    "remesh",
    "remove_degenerate_faces",
    "remove_duplicate_faces",
    "remove_non_manifold_faces",
    "remove_small_parts",
    "signed_distance",
    "simplify",
    "snap",
    "split_creases",
    "split_non_manifold",
    "texture_paint",
    "unify_winding",
    "unwrap",
    "vertex_normals",
    "vertex_paint",
    "voxel_paint",
]
