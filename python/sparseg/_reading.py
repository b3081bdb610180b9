"""Reads scans from files and bags."""

import os
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparseg import _native
from sparseg._clouds import to_array


class Scan:
    """One scan of a recording. It carries its stamp and its transforms to `Pipeline.process`."""

    def __init__(self, native: _native.Scan) -> None:
        self._native = native
        self.name, self.stamp, self.frame = native.header()

    @cached_property
    def points(self) -> NDArray[np.void]:
        """A read-only structured array with all of the cloud's fields."""
        return to_array(self._native.cloud())


def read(
    path: str | os.PathLike[str],
    topic: str | None = None,
    floats_per_point: int | None = None,
    poses: str | os.PathLike[str] | None = None,
) -> Iterator[Scan]:
    """Iterates over the scans of a bag, a folder or a file.

    `topic` chooses the lidar if a bag has several. `floats_per_point` is the layout of .bin files.
    `poses` is a file of poses in the KITTI or TUM format.
    """
    os.stat(path)  # Raises FileNotFoundError for a wrong path.
    if floats_per_point not in (None, 3, 4, 5, 6):
        raise ValueError(f"floats_per_point must be from 3 to 6, not {floats_per_point}")
    reader, process_id = _native.Reader(path, topic, floats_per_point, poses), os.getpid()

    def next_scan() -> _native.Scan | None:
        if os.getpid() != process_id:
            raise RuntimeError("a reader cannot cross a fork; call sparseg.read in the new process")
        return reader.next()

    return map(Scan, iter(next_scan, None))
