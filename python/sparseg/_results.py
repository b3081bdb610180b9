"""What a scan comes to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Class:
    """One of the things that a model tells apart."""

    name: str
    id: int
    """Its number in the data set's `.label` files."""
    color: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Labels:
    """One value for each input point, in its order."""

    classes: NDArray[np.uint8]
    """Indices into the model's classes, or 255 for a point that has no label."""
    probabilities: NDArray[np.float32]


@dataclass(frozen=True)
class Object:
    """A tracked, upright box. Lengths are metres."""

    id: int
    class_id: int
    """An index into the model's classes, or 255 for what moves and is of no movable class."""
    score: float
    centre: list[float]
    size: list[float]
    """Length, width and height."""
    yaw: float
    velocity: list[float]
    """Metres a second, along x and y. It is 0 unless the object `is_moving`."""
    age: float
    """Seconds since it was first seen."""
    is_moving: bool
    is_relative: bool
    """Whether the robot's pose is unknown, so that `velocity` is relative to the robot."""
    covariance: list[list[float]]
    """Of the centre's x and y, in square metres."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The costs around the robot."""

    costs: NDArray[np.int8]
    """By [y, x]: 100 is lethal, 0 to 99 is ground that was seen to be clear, and -1 is all else."""
    origin: list[float]
    """The x, y and z of the outer corner of the cell [0, 0]."""
    resolution: float
    is_current: bool
    """False if the lidar is blind, or the scan is stale or a pose has been lost."""


@dataclass(frozen=True, eq=False)
class Result(Labels):
    """`objects` and `grid` are in the poses' frame, or with none on the ground under the lidar."""

    obstacles: NDArray[np.bool_]
    ground: NDArray[np.bool_]
    static: NDArray[np.bool_]
    """The returns that neither move, nor are of a movable class, nor are noise."""
    object_ids: NDArray[np.uint16]
    """Each point's object, or 0."""
    objects: list[Object]
    grid: Grid
    pose: NDArray[np.float64] | None
    """The lidar's 4 x 4 pose by our own odometry, or None if it is not known."""
