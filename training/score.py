"""Scores a model as it is, with a quarter of the beams, and without intensity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from training.dataset import IGNORED, Dataset
from training.model_file import Model

FEWEST_TRUE_POINTS = 500


@dataclass(frozen=True)
class Condition:
    name: str
    every_ring: int = 1
    intensity: bool = True


CONDITIONS = [
    Condition("all beams"),
    Condition("every fourth ring", every_ring=4),
    Condition("no intensity", intensity=False),
]


@dataclass
class Score:
    accuracy: float
    ious: dict[str, float]  # Of the classes that have enough true points to be judged.

    @property
    def miou(self) -> float:
        return sum(self.ious.values()) / max(len(self.ious), 1)


def score(model: Model, dataset: Dataset, condition: Condition, most_scans: int) -> Score:
    count, device = len(model.classes), model.network.classifier.bias.device
    confusion = np.zeros((count, count), np.int64)
    for path in dataset.paths[:: -(-len(dataset.paths) // most_scans)]:
        scan = dataset.read(path)
        scan = scan.select(scan.rings % condition.every_ring == 0)
        if not condition.intensity:
            scan.points[:, 3] = np.nan
        predicted = model.logits(torch.from_numpy(scan.points).to(device)).argmax(1).cpu().numpy()
        known = scan.classes != IGNORED
        np.add.at(confusion, (scan.classes[known], predicted[known]), 1)
    right, true = confusion.diagonal(), confusion.sum(1)
    ious = {
        entry.name: 100 * right[i] / (true[i] + confusion[:, i].sum() - right[i])
        for i, entry in enumerate(model.classes)
        if true[i] >= FEWEST_TRUE_POINTS / condition.every_ring
    }
    return Score(100 * right.sum() / max(true.sum(), 1), ious)


def multiply_adds(model: Model, points: Tensor) -> int:
    """Those that one scan needs, counting only neighbours that are there."""
    counts = []

    def count(layer: Any, inputs: tuple[Any, ...]) -> None:
        rows = inputs[1].source.rows if len(inputs) > 1 else inputs[0]
        counts.append(len(rows) * layer.kernel[0].numel())

    layers = [layer for layer in model.network.modules() if hasattr(layer, "kernel")]
    hooks = [layer.register_forward_pre_hook(count) for layer in layers]
    model.logits(points)
    for hook in hooks:
        hook.remove()
    return sum(counts)


def report(model: Model, dataset: Dataset, most_scans: int) -> str:
    """A Markdown table with one column a condition."""
    scores = [score(model, dataset, condition, most_scans) for condition in CONDITIONS]
    rows = [
        ["", *(condition.name for condition in CONDITIONS)],
        ["---"] * (len(CONDITIONS) + 1),
        ["accuracy", *(f"{s.accuracy:.1f}" for s in scores)],
        ["mIoU", *(f"{s.miou:.1f}" for s in scores)],
    ]
    for name in (entry.name for entry in model.classes):
        if any(name in s.ious for s in scores):
            rows.append([name, *(f"{s.ious[name]:.1f}" if name in s.ious else "-" for s in scores)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return (
        f"{table}\n\nmIoU is over the classes with at least {FEWEST_TRUE_POINTS} true points in "
        "these scans, so it is not comparable with published scores."
    )
