"""Scans with a label for each point, or with boxes."""

from collections import defaultdict
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from training import boxes
from training.rings import find_rings

# Beside labels, it lists those that sparseg predicted and nobody has corrected yet.
PREDICTIONS = "predictions.txt"
FRAMES_PER_PLACE = 50


@dataclass
class Scan:
    points: NDArray[np.float32]  # x, y, z, intensity; level, with the sensor at the origin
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
    """Neighbouring frames show the same things, and must not outweigh a lone one."""
    places = defaultdict(list)
    for index, path in enumerate(paths):
        frame = int(path.stem) if path.stem.isdigit() else index
        places[path.parent, frame // FRAMES_PER_PLACE].append(path)
    return list(places.values())


def label_path(scan: Path, labels: str) -> Path:
    return scan.parent.parent / labels / f"{scan.stem}.label"


def box_path(scan: Path, labels: str) -> Path | None:
    """The scan's boxes, if it has those and no label for each point."""
    files = (scan.parent.parent / folder / f"{scan.stem}.txt" for folder in (labels, "label_2"))
    return None if label_path(scan, labels).exists() else next(filter(Path.exists, files), None)


def find_scans(root: Path, pattern: str) -> list[Path]:
    """As KITTI or OpenPCDet keeps them."""
    return sorted(root.glob(f"{pattern}/velodyne/*.bin")) or sorted(
        root.glob(f"{pattern}/points/*.npy")
    )


def is_prediction(labels: Path) -> bool:
    listing = labels.with_name(PREDICTIONS)
    return listing.exists() and labels.name in listing.read_text("utf-8-sig").split()


@dataclass(frozen=True)
class Dataset:
    """The scans of one sensor on one mount."""

    paths: tuple[Path, ...]
    sensor_height: float
    labels: str = "labels"  # The folder beside `velodyne`.
    roll: float = 0.0
    pitch: float = 0.0
    box_ids: tuple[tuple[str, int], ...] = tuple(boxes.IDS.items())

    def boxed_ids(self) -> set[int]:
        """Of the classes that have a box somewhere. Others may be anywhere outside the boxes."""
        files = filter(None, (box_path(path, self.labels) for path in self.paths))
        return {box.id for file in files for box in boxes.read_boxes(file, dict(self.box_ids))}

    def read(self, path: Path) -> Scan:
        """The result is shared: `select` from it before changing it."""
        return _read(path, self.labels, self.roll, self.pitch, self.box_ids)


def read_points(path: Path) -> NDArray[np.float32]:
    if path.suffix == ".bin":
        if path.stat().st_size % 16:
            raise ValueError(f"{path} is not made of points of 4 floats: x, y, z and intensity")
        return np.fromfile(path, "<f4").reshape(-1, 4)
    table = np.load(path)
    if table.ndim != 2 or table.shape[1] < 3:
        raise ValueError(f"{path} has the shape {table.shape}; save rows of x, y, z and intensity")
    return np.c_[table, np.full(len(table), np.nan)][:, :4].astype(np.float32, order="C")


@lru_cache(maxsize=1024)
def _read(
    path: Path, folder: str, roll: float, pitch: float, box_ids: tuple[tuple[str, int], ...]
) -> Scan:
    points = read_points(path)
    if box_file := box_path(path, folder):
        labels = boxes.label_points(points[:, :3], box_file, dict(box_ids))
    else:
        labels = np.fromfile(label_path(path, folder), "<u4").astype(np.int64)
    if len(points) != len(labels):
        raise ValueError(
            f"{path} has {len(points)} points of 4 floats, but {label_path(path, folder)} has "
            f"{len(labels)} labels; they must match"
        )
    returned = np.isfinite(points[:, :3]).all(1) & points[:, :3].any(1)
    points, labels = points[returned], labels[returned]
    if not len(points):
        raise ValueError(f"{path} has no point; remove it")
    if (points[:, 3] > 1).any():
        raise ValueError(f"{path} has intensities above 1; scale them to between 0 and 1")
    if not points[:, 3].any():
        points[:, 3] = np.nan
    rings = find_rings(points)
    if roll or pitch:
        points[:, :3] = points[:, :3] @ (rotation(1, pitch) @ rotation(0, roll)).T
    return Scan(points, labels & 0xFFFF, labels >> 16, rings)
