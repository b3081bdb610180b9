"""Simplifies a mesh, and writes it into the folder for its kind."""

from pathlib import Path

import numpy as np
import trimesh

# The grid size in metres. A lidar sees no finer detail, and fewer triangles save memory in Embree.
CELL = 0.012


def export(mesh: trimesh.Trimesh, folder: Path, kind: str, name: str) -> None:
    """Merges the vertices of each cell of a grid, and drops the triangles that collapse."""
    cells = np.floor(mesh.vertices / CELL).astype(np.int64)
    _, first, merged = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    simple = trimesh.Trimesh(mesh.vertices[first], merged.ravel()[mesh.faces], process=False)
    simple.update_faces(simple.nondegenerate_faces() & simple.unique_faces())
    simple.remove_unreferenced_vertices()
    (folder / kind).mkdir(parents=True, exist_ok=True)
    simple.export(folder / kind / f"{name}.ply")
