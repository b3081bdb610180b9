"""Labelled scans in SemanticKITTI's layout."""

from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

IGNORED = -1


@dataclass(frozen=True)
class Class:
    name: str
    id: int
    color: list[int]
    also: list[int] = field(default_factory=list)
    paste: bool = False


def read_classes(path: Path) -> list[Class]:
    try:
        return [Class(**entry) for entry in yaml.safe_load(path.read_bytes())]
    except (TypeError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not a class list like semantickitti.yaml: {error}") from error


@dataclass
class Scan:
    points: NDArray[np.float32]  # x, y, z, intensity
    classes: NDArray[np.int64]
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


def azimuths(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """From 0 to 2 pi."""
    angles = np.arctan2(points[:, 1], points[:, 0])
    return np.where(angles < 0, angles + np.float32(2 * np.pi), angles)


class Dataset:
    """The labelled scans of some sequences of `root`/sequences."""

    def __init__(self, root: Path, sequences: list[str], classes: list[Class]) -> None:
        self.classes = classes
        self.paths: list[Path] = []
        for sequence in sequences:
            folder = root / "sequences" / sequence / "velodyne"
            if not (found := sorted(folder.glob("*.bin"))):
                raise ValueError(f"{folder} holds no .bin scans; check the path and the sequences")
            self.paths += found
        self._class_of_id = np.full(1 << 16, IGNORED)
        for index, entry in enumerate(classes):
            self._class_of_id[[entry.id, *entry.also]] = index

    @lru_cache(maxsize=64)  # noqa: B019 - a data set lives as long as the program
    def read(self, path: Path) -> Scan:
        label_path = path.parent.parent / "labels" / f"{path.stem}.label"
        values, labels = np.fromfile(path, "<f4"), np.fromfile(label_path, "<u4").astype(np.int64)
        if len(values) != 4 * len(labels):
            raise ValueError(
                f"{path} has {len(values) / 4:g} points of 4 floats, but {label_path} has "
                f"{len(labels)} labels; they must match"
            )
        points = values.reshape(-1, 4)
        returned = np.isfinite(points[:, :3]).all(1) & points[:, :3].any(1)
        points, labels = points[returned], labels[returned]
        if (points[:, 3] > 1).any():
            raise ValueError(f"{path} has intensities above 1; scale them to between 0 and 1")
        # Scans are stored ring after ring, and a ring ends where the azimuth jumps back.
        rings = np.cumsum(np.diff(azimuths(points), prepend=0) < -np.pi).astype(np.int64)
        return Scan(points, self._class_of_id[labels & 0xFFFF], labels >> 16, rings)


def labelled_sequences(root: Path) -> list[str]:
    sequences = sorted(labels.parent.name for labels in root.glob("sequences/*/labels"))
    if not sequences:
        raise ValueError(f"{root} has no sequences/NN/labels; give the data set's root folder")
    return sequences
