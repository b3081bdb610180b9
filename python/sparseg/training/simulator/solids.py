"""The shapes that everything in a scene is built from."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sparseg.training.simulator.dice import Dice, Floats

Vector = tuple[float, float, float]
Solids = NDArray[np.void]


class Shape(IntEnum):
    BOX = 0
    CYLINDER = 1  # Its axis is the solid's z axis.
    ELLIPSOID = 2
    ROUNDED_BOX = 3


class Surface(Protocol):
    """A mesh that fills the cube from -1 to 1. `meshes.Mesh` implements this protocol."""

    @property
    def half_size(self) -> Floats: ...

    def distances(self, origins: Floats, directions: Floats) -> Floats: ...


class Material(NamedTuple):
    label: int
    reflectivity: float = 0.3
    holes: float = 0.0  # The share of rays that pass through, as through glass or a mesh.
    free_path: float = 0.0  # The mean depth in metres to which a ray penetrates, as in foliage.
    roughness: float = 0.0  # Metres.
    lost: float = 0.0  # The share of hits that give no return, as on dark, glossy paint.


SOLID = np.dtype(
    [
        ("shape", "i4"),
        ("centre", "f4", 3),
        ("half_size", "f4", 3),
        ("yaw", "f4"),
        ("pitch", "f4"),
        ("instance", "i4"),
        ("mesh", "O"),  # The mesh inside a box, or 0 if the shape is solid.
        ("label", "i4"),
        *((name, "f4") for name in Material._fields[1:]),
    ]
)


class Thing:
    """An object made of solids. In its own frame, it is on the ground at the origin and faces x."""

    def __init__(self) -> None:
        self._rows: list[tuple[object, ...]] = []

    def add(
        self,
        shape: Shape,
        centre: Vector,
        half_size: Vector,
        material: Material,
        yaw: float = 0.0,
        pitch: float = 0.0,
    ) -> None:
        self._rows.append((shape, centre, half_size, yaw, pitch, 0, 0, *material))

    def mesh(
        self, mesh: Surface, foot: Vector, half_size: Vector, material: Material, yaw: float = 0.0
    ) -> None:
        """Adds a mesh. `foot` is the middle of the underside of its bounding box."""
        centre = foot[0], foot[1], foot[2] + half_size[2]
        self._rows.append((Shape.BOX, centre, half_size, yaw, 0.0, 0, mesh, *material))

    def tumbled(
        self, mesh: Surface, centre: Vector, half_size: Vector, material: Material, dice: Dice
    ) -> None:
        turn = dice.angle(), dice.angle()
        self._rows.append((Shape.BOX, centre, half_size, *turn, 0, mesh, *material))

    def box(self, centre: Vector, half_size: Vector, material: Material, pitch: float = 0) -> None:
        self.add(Shape.BOX, centre, half_size, material, pitch=pitch)

    def rounded(self, centre: Vector, half_size: Vector, material: Material) -> None:
        self.add(Shape.ROUNDED_BOX, centre, half_size, material)

    def ellipsoid(self, centre: Vector, half_size: Vector, material: Material) -> None:
        self.add(Shape.ELLIPSOID, centre, half_size, material)

    def rod(self, start: Vector, end: Vector, radius: float, material: Material) -> None:
        dx, dy, dz = (b - a for a, b in zip(start, end, strict=True))
        centre = (start[0] + dx / 2, start[1] + dy / 2, start[2] + dz / 2)
        half_size = (radius, radius, math.hypot(dx, dy, dz) / 2 + radius / 3)
        yaw, pitch = math.atan2(dy, dx), math.atan2(math.hypot(dx, dy), dz)
        self.add(Shape.CYLINDER, centre, half_size, material, yaw, pitch)

    def post(self, x: float, y: float, height: float, radius: float, material: Material) -> None:
        """Adds a vertical rod that reaches below the ground, so it does not float on a slope."""
        self.rod((x, y, -0.2), (x, y, height), radius, material)

    def wheel(self, x: float, y: float, radius: float, width: float, material: Material) -> None:
        half_size = (radius, radius, width / 2)
        self.add(Shape.CYLINDER, (x, y, radius), half_size, material, math.pi / 2, math.pi / 2)

    def placed(self, position: Vector, yaw: float, instance: int = 0) -> Solids:
        return moved(np.array(self._rows, SOLID), position, yaw, instance)


Maker = Callable[[Dice], Thing]


def moved(solids: Solids, position: Vector, yaw: float, instance: int) -> Solids:
    """Returns a copy of the solids, turned about the origin and then shifted."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    solids = solids.copy()
    solids["centre"] = solids["centre"] @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + position
    solids["yaw"] += yaw
    solids["instance"] = instance
    return solids


def axes_of(solids: Solids) -> Floats:
    """Returns each solid's axes in the world frame, as [solid, solid's axis, world axis]."""
    cos_yaw, sin_yaw = np.cos(solids["yaw"]), np.sin(solids["yaw"])
    cos_pitch, sin_pitch = np.cos(solids["pitch"]), np.sin(solids["pitch"])
    rows = [
        [cos_yaw * cos_pitch, sin_yaw * cos_pitch, -sin_pitch],
        [-sin_yaw, cos_yaw, np.zeros_like(cos_yaw)],
        [cos_yaw * sin_pitch, sin_yaw * sin_pitch, cos_pitch],
    ]
    return np.array(rows).transpose(2, 0, 1)
