"""The results of processing a scan."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Class:
    """A class that a model can predict, such as road or person."""

    name: str
    id: int
    """The class's id in the data set's `.label` files."""
    color: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Labels:
    """The label of each input point, in the order of the input."""

    classes: NDArray[np.uint8]
    """Indices into the model's classes, or 255 for a point that has no label."""
    probabilities: NDArray[np.float32]


@dataclass(frozen=True)
class Object:
    """A tracked object, as an upright box. Lengths are in metres."""

    id: int
    class_id: int
    """An index into the model's classes, or 255 for a moving object of no movable class."""
    score: float
    """The probability that the object is of a movable class."""
    centre: list[float]
    size: list[float]
    """Length, width and height."""
    yaw: float
    """The direction of the box's length, in radians about z."""
    velocity: list[float]
    """The velocity along x and y, in metres per second. It is 0 unless `is_moving` is true."""
    age: float
    """The time since the object was first seen, in seconds."""
    is_moving: bool
    is_relative: bool
    """True if the robot's pose is unknown. `velocity` is then relative to the robot."""
    covariance: list[list[float]]
    """The covariance of the centre's x and y, in square metres."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The cost map around the robot."""

    costs: NDArray[np.int8]
    """Indexed by [y, x]. 100 is lethal, 0 to 99 is free ground, and -1 is unknown."""
    origin: list[float]
    """The x, y and z of the outer corner of the cell [0, 0]."""
    resolution: float
    """The side of a cell, in metres."""
    is_current: bool
    """False if the lidar is blind, the scan is stale, or the pose has been lost."""


@dataclass(frozen=True, eq=False)
class Result(Labels):
    """All results for one scan.

    `objects` and `grid` are in the frame of the poses. If there is no pose, they are in a frame on
    the ground under the lidar.
    """

    obstacles: NDArray[np.bool_]
    ground: NDArray[np.bool_]
    static: NDArray[np.bool_]
    """True for points that are not moving, not of a movable class, and not noise."""
    object_ids: NDArray[np.uint16]
    """The id of the object that each point belongs to, or 0 for none."""
    objects: list[Object]
    grid: Grid
    pose: NDArray[np.float64] | None
    """The lidar's 4 x 4 pose from sparseg's lidar odometry, or None if it is not known."""
