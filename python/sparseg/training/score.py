"""Scores a model on the validation sets of a mix.

Unlike `sparseg eval`, this runs the PyTorch network, so it can score a model during training.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparseg.training.augment import WRONG_INTENSITIES, spoil_intensity
from sparseg.training.classes import IGNORED, Targets, index_of_id
from sparseg.training.dataset import Scan
from sparseg.training.mix import Validation
from sparseg.training.model_file import Model
from sparseg.training.objects import MIN_POINTS, ObjectCounts
from sparseg.training.simulator.ids import UNKNOWN

# A class with fewer true points has an IoU that is mostly chance.
MIN_CLASS_POINTS = 500
MIN_GROUP_POINTS = 200


@dataclass(frozen=True)
class Condition:
    name: str
    every_ring: int = 1
    intensity: str = "as it is"  # Or "none", or one of WRONG_INTENSITIES.


AS_IT_IS = Condition("all beams")
NO_INTENSITY = Condition("no intensity", intensity="none")
CONDITIONS = [AS_IT_IS, Condition("every fourth ring", every_ring=4), NO_INTENSITY]


@dataclass
class ClassScore:
    accuracy: float
    ious: dict[str, float]  # Only classes with enough true points are listed.

    @property
    def miou(self) -> float:
        return sum(self.ious.values()) / max(len(self.ious), 1)

    def __str__(self) -> str:
        return f"accuracy {self.accuracy:.1f}, mIoU {self.miou:.1f}"


@dataclass
class PeopleScore:
    found: int
    boxes: int
    precision: float

    def __str__(self) -> str:
        return (
            f"{self.found} of {self.boxes} people found, at {self.precision:.0f}% point precision"
        )


@dataclass
class NoiseScore:
    true_points: int
    iou: float
    false_share: float  # The percentage of real points that are labelled as noise.

    def __str__(self) -> str:
        false = f"{self.false_share:.3f}% of the real points are labelled as noise."
        if self.true_points < MIN_CLASS_POINTS:
            return false
        return f"Noise has an IoU of {self.iou:.1f}. {false}"


@dataclass
class Scorer:
    model: Model
    validation: Validation
    max_scans: int | None = None

    def score(self, condition: Condition) -> ClassScore | PeopleScore:
        return self.people(condition) if self.validation.people else self.classes(condition)

    def classes(self, condition: Condition) -> ClassScore:
        """Scores all classes but noise. A real point labelled as noise is a miss for its class."""
        own_classes = {c.name: c.ids for c in self.model.classes if not c.is_noise}
        groups = self.validation.groups or own_classes
        group_of_id, count = index_of_id(list(groups.values())), len(groups)
        # The last column is for a predicted class that is in no group.
        confusion = np.zeros((count, count + 1), np.int64)
        for scan, predicted in self._predictions(condition):
            truth = group_of_id[scan.labels]
            np.add.at(
                confusion, (truth[truth != IGNORED], group_of_id[predicted][truth != IGNORED]), 1
            )
        right, true = confusion.diagonal(), confusion.sum(1)
        enough = MIN_GROUP_POINTS if self.validation.groups else MIN_CLASS_POINTS
        ious = {
            name: 100 * right[i] / (true[i] + confusion[:, i].sum() - right[i])
            for i, name in enumerate(groups)
            if true[i] >= enough / condition.every_ring
        }
        return ClassScore(100 * right.sum() / max(true.sum(), 1), ious)

    def people(self, condition: Condition) -> PeopleScore:
        """Counts the people found. Most of a person's points must be labelled person or rider."""
        found, right, predicted_count, ids = [], 0, 0, self.validation.people or []
        for scan, predicted in self._predictions(condition):
            is_person, says_person = np.isin(scan.labels, ids), np.isin(predicted, ids)
            right += (is_person & says_person).sum()
            predicted_count += ((scan.labels != 0) & says_person).sum()
            sizes = np.bincount(scan.instances[is_person])
            hits = np.bincount(scan.instances[is_person & says_person], minlength=len(sizes))
            found += list((2 * hits > sizes)[sizes >= MIN_POINTS])
        return PeopleScore(sum(found), len(found), 100 * right / max(predicted_count, 1))

    def noise(self) -> NoiseScore:
        counts = np.zeros((2, 2), np.int64)
        noise = [id for c in self.model.classes if c.is_noise for id in c.ids]
        for scan, predicted in self._predictions(AS_IT_IS):
            known = scan.labels != UNKNOWN
            is_true, is_called = (
                np.isin(scan.labels[known], noise),
                np.isin(predicted[known], noise),
            )
            counts += np.bincount(2 * is_true + is_called, minlength=4).reshape(2, 2)
        (kept, false), (missed, found) = counts.tolist()
        iou = 100 * found / max(found + missed + false, 1)
        return NoiseScore(found + missed, iou, 100 * false / max(kept + false, 1))

    def objects(self) -> ObjectCounts:
        """Counts objects by class. All the ids in `validation.people` count as one class."""
        people, counts = self.validation.people or [], ObjectCounts()
        groups = {c.name: c.ids for c in self.model.classes if c.id not in people}
        groups |= {"people": people} if people else {}
        marked = {id for scan in self._scans() for id in np.unique(scan.labels[scan.instances > 0])}
        groups = {name: ids for name, ids in groups.items() if marked & set(ids)}
        boxed = {id for dataset in self.validation.datasets for id in dataset.boxed_ids()}
        boxed |= set(people) if boxed & set(people) else set()
        sets = Targets(self.model.classes).outside(boxed) | self.validation.sets
        for scan, predicted in self._predictions(AS_IT_IS):
            counts.scans += 1
            for name, ids in groups.items():
                maybe = [set_id for set_id, members in sets.items() if set(members) & set(ids)]
                is_other = ~np.isin(scan.labels, [UNKNOWN, *ids, *maybe])
                counts.add(name, scan, np.isin(scan.labels, ids), is_other, np.isin(predicted, ids))
        return counts

    def _predictions(self, condition: Condition) -> Iterator[tuple[Scan, NDArray[np.int64]]]:
        """Yields each scan, with the predicted id of each point."""
        model, rng = self.model, np.random.default_rng(0)
        ids, device = np.array([c.id for c in model.classes]), model.network.classifier.bias.device
        for scan in self._scans():
            scan = scan.select(scan.rings % condition.every_ring == 0)
            if condition.intensity == "none":
                scan.points[:, 3] = np.nan
            elif condition.intensity in WRONG_INTENSITIES:
                spoil_intensity(scan.points, condition.intensity, rng)
            logits = model.logits(torch.from_numpy(scan.points).to(device))
            yield scan, ids[logits.argmax(1).cpu().numpy()]

    def _scans(self) -> Iterator[Scan]:
        """Yields the scans, shifted so that the ground is at the height that the model expects."""
        for dataset in self.validation.datasets:
            stride = -(-len(dataset.paths) // self.max_scans) if self.max_scans else 1
            lift = dataset.sensor_height - self.model.recipe.sensor_height
            for scan in map(dataset.read, dataset.paths[::stride]):
                yield replace(scan, points=scan.points + np.array([0, 0, lift, 0], "f4"))

    def report(self) -> str:
        """Returns all scores as Markdown."""
        if self.validation.people:
            conditions = (AS_IT_IS, NO_INTENSITY)
            body = "\n".join(f"- {c.name}: {self.people(c)}" for c in conditions)
        elif not self.validation.groups and any(it.boxed_ids() for it in self.validation.datasets):
            body = ""
        else:
            body = _table([self.classes(condition) for condition in CONDITIONS])
        parts = [f"## {self.validation.name}", body, str(self.objects())]
        if any(entry.is_noise for entry in self.model.classes):
            parts.append(str(self.noise()))
        return "\n\n".join(filter(None, parts)) + "\n"

    def wrong_intensity_report(self) -> str:
        scores = {kind: self.score(Condition(kind, intensity=kind)) for kind in WRONG_INTENSITIES}
        return "".join(f"- intensity, {kind}: {score}\n" for kind, score in scores.items())


def _table(scores: list[ClassScore]) -> str:
    rows = [
        ["", *(condition.name for condition in CONDITIONS)],
        ["---"] * (len(CONDITIONS) + 1),
        ["accuracy", *(f"{s.accuracy:.1f}" for s in scores)],
        ["mIoU", *(f"{s.miou:.1f}" for s in scores)],
    ]
    for name in dict.fromkeys(name for score in scores for name in score.ious):
        rows.append([name, *(f"{s.ious[name]:.1f}" if name in s.ious else "-" for s in scores)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return (
        f"{table}\n\nThe mIoU covers only the listed classes, which have enough true points in "
        "these scans. It is therefore not comparable with published scores."
    )


def multiply_adds(model: Model, points: Tensor) -> int:
    """Counts the multiply-adds for one scan. Empty neighbours of a voxel are not counted."""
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
