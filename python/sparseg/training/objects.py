"""Counts the true objects that a model finds, and the false objects that it predicts."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sparseg.training.dataset import Scan

Mask = NDArray[np.bool_]
MIN_POINTS = 10
CELL, GAP = 0.1, 0.4  # In metres. Points that are closer than GAP belong to one object.


def clusters(xyz: NDArray[np.float32]) -> NDArray[np.int32]:
    """Returns a cluster number for each point."""
    cells, cell_of_point = np.unique(np.floor(xyz / CELL), axis=0, return_inverse=True)
    first, second = KDTree(cells).query_pairs(GAP / CELL, output_type="ndarray").T
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(cells),) * 2)
    return connected_components(links, directed=False)[1][cell_of_point.ravel()]


def _mostly(objects: NDArray[np.integer], is_marked: Mask) -> Mask:
    """For each object with at least MIN_POINTS points, returns whether most of them are marked."""
    sizes = np.bincount(objects)
    return (2 * np.bincount(objects, is_marked) > sizes)[sizes >= MIN_POINTS]


@dataclass
class ObjectCounts:
    scans: int = 0
    true: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    false: Counter[str] = field(default_factory=Counter)

    def add(self, name: str, scan: Scan, is_true: Mask, is_other: Mask, is_predicted: Mask) -> None:
        """`is_other` marks the points that are known not to be of the class."""
        marked = is_true & (scan.instances > 0)
        found = _mostly(scan.instances[marked], is_predicted[marked])
        self.true[name] += len(found)
        self.found[name] += int(found.sum())
        if is_predicted.any():
            predicted = clusters(scan.points[is_predicted, :3])
            self.false[name] += int(_mostly(predicted, is_other[is_predicted]).sum())

    def __str__(self) -> str:
        """Returns a Markdown table of the classes that have objects in the ground truth."""
        rows = [
            f"| {name} | {self.found[name]} of {true} | {self.false[name] / self.scans:.1f} |"
            for name, true in self.true.items()
            if true
        ]
        head = ["| objects | found | false objects per scan |", "| --- | --- | --- |"]
        return "\n".join(head + rows) if rows else ""
