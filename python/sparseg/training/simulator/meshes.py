"""Triangle meshes from the user's folder, ray-cast with Embree."""

import zlib
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore import EmbreeDevice
from embreex.rtcore_scene import EmbreeScene

from sparseg.training.simulator.dice import Floats
from sparseg.training.simulator.props import KINDS, NO_PROPS, Props

SUFFIXES = {".dae", ".glb", ".obj", ".ply", ".stl"}
HELD_OUT_EVERY = 8
MAX_SIZE = 30.0  # In metres. A larger mesh must have been saved in another unit.
_DEVICE = EmbreeDevice()


def read_triangles(path: Path) -> trimesh.Trimesh:
    """Reads a file as one mesh, and converts it to metres if the file states its unit."""
    try:
        scene = trimesh.load_scene(path, skip_materials=True)
        mesh = (scene.convert_units("meters") if scene.units else scene).to_mesh()
    except Exception as error:  # Each of trimesh's readers has errors of its own.
        raise ValueError(f"{path} is not a mesh that trimesh reads: {error}") from error
    if not len(mesh.faces):
        raise ValueError(f"{path} has no triangles; remove it")
    return mesh


class Mesh:
    """A file's triangles, stretched to fill the cube from -1 to 1. It is read on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _loaded(self) -> tuple[EmbreeScene, Floats]:
        mesh = read_triangles(self.path)
        if mesh.extents.max() > MAX_SIZE:
            raise ValueError(f"{self.path} is {mesh.extents.max():.0f} m long; save it in metres")
        half_size = np.maximum(mesh.extents / 2, 1e-3).astype(np.float32)
        vertices = (mesh.vertices - mesh.bounds.mean(0)) / half_size
        scene = EmbreeScene(_DEVICE)
        TriangleMesh(scene, vertices.astype(np.float32), mesh.faces.astype(np.int32))
        return scene, half_size

    @property
    def half_size(self) -> Floats:
        """Half of the mesh's size along each axis, in metres, before it is stretched."""
        return self._loaded[1]

    def distances(self, origins: Floats, directions: Floats) -> Floats:
        """Returns the distance to the first triangle on each ray, or infinity for a miss.

        The arguments are [count, 3]. A distance is in multiples of the direction's length.
        """
        rays = (np.ascontiguousarray(rows, np.float32) for rows in (origins, directions))
        distances = self._loaded[0].run(*rays, query="DISTANCE")
        return np.where(distances < 1e30, distances, np.float32(np.inf))

    def __reduce__(self) -> tuple[type["Mesh"], tuple[Path]]:
        """Pickles only the path, because an Embree scene cannot be sent to another process."""
        return Mesh, (self.path,)


def find_meshes(folder: Path, held_out: bool = False) -> dict[str, list[Mesh]]:
    """Finds the meshes in each kind's subfolder. One in eight is held out for validation."""
    found: dict[str, list[Mesh]] = {}
    for path in sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES):
        kind = path.relative_to(folder).parts[0]
        if kind not in KINDS:
            raise ValueError(
                f"{path} is not in a known subfolder; move it into one of {', '.join(KINDS)}"
            )
        if (zlib.crc32(path.stem.encode()) % HELD_OUT_EVERY == 0) == held_out:
            found.setdefault(kind, []).append(Mesh(path))
    if not found:
        raise ValueError(f"{folder} holds no meshes; docs/training.md shows how to fill it")
    return found


def read_props(folder: Path | None, held_out: bool = False) -> Props:
    return Props(find_meshes(folder, held_out)) if folder else NO_PROPS
