"""Converts between NumPy arrays and clouds in the layout of a ROS PointCloud2."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The data, the fields (name, offset, datatype, count), `point_step` and `is_bigendian`.
Cloud = tuple[bytes, list[tuple[str, int, int, int]], int, bool]

# The NumPy type of each PointField datatype. The datatypes are numbered from 1.
TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1"]
MAX_SWEEP_SECONDS = 0.6
EXPECTED = (
    "points must be an N x 3 or N x 4 array of float32 or float64, or a structured array with the "
    "fields x, y and z"
)


def to_cloud(points: NDArray[Any], times: ArrayLike | None = None) -> Cloud:
    """Converts an array to a cloud. If `times` are given, they become the field `time`."""
    if not isinstance(points, np.ndarray):
        raise TypeError(f"{EXPECTED}, not {type(points).__name__}")
    if points.dtype.names is None:
        if points.dtype.str[1:] not in ("f4", "f8"):
            raise TypeError(f"{EXPECTED}, not an array of {points.dtype}")
        if points.ndim != 2 or points.shape[1] not in (3, 4):
            raise ValueError(f"{EXPECTED}, not an array of shape {points.shape}")
        names = ["x", "y", "z", "intensity"][: points.shape[1]]
        points = np.ascontiguousarray(points, "<f4").view([(name, "<f4") for name in names])
    if times is not None:
        points = _with_times(points.ravel(), np.asarray(times, float))
    dtype = points.dtype.newbyteorder("<")
    fields = []
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        if kind.base.str[1:] not in TYPES:
            raise TypeError(f"the field {name!r} must hold integers or floats, not {kind.base}")
        fields.append((name, offset, TYPES.index(kind.base.str[1:]) + 1, math.prod(kind.shape)))
    return np.asarray(points, dtype).tobytes(), fields, dtype.itemsize, False


def _with_times(points: NDArray[Any], times: NDArray[np.float64]) -> NDArray[Any]:
    if times.shape != points.shape or not np.isfinite(times).all():
        raise ValueError(f"times must be {len(points)} finite numbers, one for each point")
    if len(times) and np.ptp(times) > MAX_SWEEP_SECONDS:
        raise ValueError(
            f"times must be in seconds, but they span {np.ptp(times):g}, which is too long for a "
            "sweep; convert them to seconds"
        )
    kept = [name for name in points.dtype.names or () if name != "time"]
    timed = np.empty(len(points), [*((name, points.dtype[name]) for name in kept), ("time", "<f8")])
    for name in kept:
        timed[name] = points[name]
    timed["time"] = times
    return timed


def to_array(cloud: Cloud) -> NDArray[np.void]:
    data, fields, step, is_bigendian = cloud
    order = ">" if is_bigendian else "<"
    dtype = {
        name: (np.dtype((order + TYPES[kind - 1], (count,) if count > 1 else ())), offset)
        for name, offset, kind, count in fields
    }
    layout: Any = {
        "names": list(dtype),
        "formats": [kind for kind, _ in dtype.values()],
        "offsets": [offset for _, offset in dtype.values()],
        "itemsize": max(step, 1),
    }
    return np.frombuffer(data, np.dtype(layout))
