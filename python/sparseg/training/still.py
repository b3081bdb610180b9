"""Labels a recording from a stationary lidar: whatever stays in place is no person or vehicle."""

from pathlib import Path

import numpy as np

from sparseg.training.dataset import find_scans, label_path, read_points
from sparseg.training.simulator.ids import NO_BOXED_OBJECT, UNKNOWN

CELL = 0.1  # Metres.
# A cell counts as static if it has a point in this share of the scans. Noise and passing objects
# may hide it in the rest.
STAYING_SHARE = 0.7
MIN_SCANS = 10


def label_still(folder: Path) -> int:
    """Writes `labels/`, with all other points as unknown. Returns the number of scans."""
    scans = find_scans(folder, ".")
    if len(scans) < MIN_SCANS:
        raise ValueError(f"{folder} holds {len(scans)} scans; record at least {MIN_SCANS}")
    if any((folder / "labels").glob("*")):
        raise ValueError(f"{folder / 'labels'} already holds labels; move them elsewhere")
    cells = [np.floor(np.nan_to_num(read_points(scan)[:, :3]) / CELL) for scan in scans]
    _, numbers = np.unique(np.concatenate(cells), axis=0, return_inverse=True)
    numbers_by_scan = np.split(numbers.ravel(), np.cumsum([len(each) for each in cells])[:-1])
    sightings = np.bincount(np.concatenate([np.unique(each) for each in numbers_by_scan]))
    (folder / "labels").mkdir(exist_ok=True)
    for scan, each in zip(scans, numbers_by_scan, strict=True):
        stays = sightings[each] >= STAYING_SHARE * len(scans)
        np.where(stays, NO_BOXED_OBJECT, UNKNOWN).astype("<u4").tofile(label_path(scan, "labels"))
    return len(scans)
