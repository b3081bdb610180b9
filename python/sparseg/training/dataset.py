"""Levelled scans with a label for each point, as `sparseg segment --dataset` writes them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparseg.training.rings import find_rings
from sparseg.training.simulator.ids import NO_BOXED_OBJECT

# This file in the labels' folder lists the label files that sparseg predicted and that nobody has
# corrected yet.
PREDICTIONS = "predictions.txt"
FRAMES_PER_PLACE = 50
# At most this many scans are read to find out which kinds of object a data set has.
SURVEYED_SCANS = 200


@dataclass
class Scan:
    points: NDArray[np.float32]  # x, y, z and intensity, in a level frame at the sensor.
    labels: NDArray[np.int64]
    instances: NDArray[np.int64]
    rings: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.points)

    def select(self, mask: NDArray[np.bool_]) -> "Scan":
        rows = np.flatnonzero(mask)
        return Scan(*(getattr(self, f.name).take(rows, axis=0) for f in fields(self)))

    @staticmethod
    def join(parts: list["Scan"]) -> "Scan":
        return Scan(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Scan)))


def rotation(axis: int, angle: float) -> NDArray[np.float32]:
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3, dtype=np.float32)
    matrix[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
    return matrix


def group_by_place(paths: tuple[Path, ...]) -> list[list[Path]]:
    """Groups neighbouring frames. They show the same place, and must not outweigh a lone frame."""
    places = defaultdict(list)
    for index, path in enumerate(paths):
        frame = int(path.stem) if path.stem.isdigit() else index
        places[path.parent, frame // FRAMES_PER_PLACE].append(path)
    return list(places.values())


def label_path(scan: Path, labels: str) -> Path:
    return scan.parent.parent / labels / f"{scan.stem}.label"


def find_scans(root: Path, pattern: str) -> list[Path]:
    return sorted(root.glob(f"{pattern}/velodyne/*.bin"))


def is_prediction(labels: Path) -> bool:
    listing = labels.with_name(PREDICTIONS)
    return listing.exists() and labels.name in listing.read_text("utf-8-sig").split()


@dataclass(frozen=True)
class Dataset:
    """The scans of one sensor on one mount."""

    paths: tuple[Path, ...]
    sensor_height: float
    labels: str = "labels"  # The name of the labels' folder, which is beside `velodyne`.
    roll: float = 0.0
    pitch: float = 0.0

    def surveyed_labels(self) -> Iterator[NDArray[np.uint32]]:
        """Yields the contents of at most SURVEYED_SCANS label files."""
        for path in self.paths[:: 1 + len(self.paths) // SURVEYED_SCANS]:
            yield np.fromfile(label_path(path, self.labels), "<u4")

    def boxed_ids(self) -> set[int]:
        """Returns the ids of the classes that have boxes. Other classes may be outside any box."""
        boxed = set()
        for labels in self.surveyed_labels():
            if (labels == NO_BOXED_OBJECT).any():
                boxed |= set(np.unique(labels[labels >> 16 > 0] & 0xFFFF).tolist())
        return boxed

    def read(self, path: Path) -> Scan:
        """Reads a scan. The result is cached, so copy it with `select` before you change it."""
        return _read(path, self.labels, self.roll, self.pitch)


def read_points(path: Path) -> NDArray[np.float32]:
    if path.stat().st_size % 16:
        raise ValueError(f"{path} is not made of points of 4 floats: x, y, z and intensity")
    return np.fromfile(path, "<f4").reshape(-1, 4)


@lru_cache(maxsize=1024)
def _read(path: Path, folder: str, roll: float, pitch: float) -> Scan:
    points = read_points(path)
    labels = np.fromfile(label_path(path, folder), "<u4").astype(np.int64)
    if len(points) != len(labels):
        raise ValueError(
            f"{path} has {len(points)} points of 4 floats, but {label_path(path, folder)} has "
            f"{len(labels)} labels; they must match"
        )
    returned = np.isfinite(points[:, :3]).all(1) & points[:, :3].any(1)
    points, labels = points[returned], labels[returned]
    if not len(points):
        raise ValueError(f"{path} has no valid point; remove the file")
    if (points[:, 3] > 1).any():
        raise ValueError(f"{path} has intensities above 1; scale them to between 0 and 1")
    if not points[:, 3].any():
        points[:, 3] = np.nan
    rings = find_rings(points)
    if roll or pitch:
        points[:, :3] = points[:, :3] @ (rotation(1, pitch) @ rotation(0, roll)).T
    return Scan(points, labels & 0xFFFF, labels >> 16, rings)
