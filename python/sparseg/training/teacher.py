"""Adds model-labelled points to scans that have only boxes, wherever two networks agree."""

from pathlib import Path

import numpy as np
import torch

from sparseg.training.dataset import find_scans, label_path, read_points
from sparseg.training.model_file import Model
from sparseg.training.simulator.ids import GROUND, NO_BOXED_OBJECT, UNKNOWN

# The ids of the classes that have boxes: car, truck, other vehicle, person and riders.
BOXED = [10, 18, 20, 30, 31, 32]
# No label is added within this many metres of a box's points, because the object's edges and feet
# may be there.
RIM = 0.4


def merge_teacher(folder: Path, model: Model) -> int:
    """Writes `merged/` from `labels/` and `teacher/`, and returns the number of scans."""
    scans = find_scans(folder, ".")
    if not scans:
        raise ValueError(f"{folder / 'velodyne'} holds no .bin scans; check the path")
    (folder / "merged").mkdir(exist_ok=True)
    ids = np.array([entry.id for entry in model.classes])
    for scan in scans:
        points = read_points(scan)
        labels = np.fromfile(label_path(scan, "labels"), "<u4")
        teacher = np.fromfile(label_path(scan, "teacher"), "<u4") & 0xFFFF
        ours = ids[model.logits(torch.from_numpy(points)).argmax(1).numpy()]

        on_ground = np.isin(teacher, GROUND) & np.isin(ours, GROUND)
        is_unlabelled = (labels == UNKNOWN) | (
            (labels == NO_BOXED_OBJECT) & ~np.isin(teacher, BOXED)
        )
        for box in np.unique(labels[labels >> 16 > 0]):
            inside = points[labels == box, :2]
            low, high = inside.min(0) - RIM, inside.max(0) + RIM
            is_unlabelled &= ~((points[:, :2] > low) & (points[:, :2] < high)).all(1)
        merged = np.where(is_unlabelled & (on_ground | (teacher == ours)), teacher, labels)
        merged.astype("<u4").tofile(label_path(scan, "merged"))
    return len(scans)
