"""Finds the ring of each point, so that a scan can be thinned to fewer beams."""

import numpy as np
from numpy.typing import NDArray

BIN = np.radians(0.04)


def azimuths(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns each point's azimuth, from 0 to 2 pi."""
    angles = np.arctan2(points[:, 1], points[:, 0])
    return np.where(angles < 0, angles + np.float32(2 * np.pi), angles)


def elevations(points: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))


def find_rings(points: NDArray[np.float32]) -> NDArray[np.int64]:
    # In a scan that is stored ring after ring, a ring ends where the azimuth jumps back.
    rings = np.cumsum(np.diff(azimuths(points), prepend=0) < -np.pi).astype(np.int64)
    angles = elevations(points)
    if 8 <= rings[-1] < 256 and np.median(np.abs(np.diff(angles))) < BIN:
        return rings
    # In any other order, rings are separated at the valleys of the histogram of elevations.
    bins = ((angles.max() - angles) / BIN).astype(np.int64)
    counts = np.convolve(np.bincount(bins), [1, 2, 3, 2, 1])[2:-2]
    valleys = (np.diff(counts, prepend=0) < 0) & (np.diff(counts, append=0) >= 0)
    return np.cumsum(valleys).astype(np.int64)[bins]
