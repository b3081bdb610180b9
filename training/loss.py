"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may disagree."""

from collections.abc import Sequence

import torch
from torch import Tensor

from training.classes import IGNORED
from training.simulator import ids

# Metres. IoU is counted in each band of range, or one near thing would outweigh dozens of far ones.
BANDS = (8.0,)
# People are counted once more, in narrower bands: each of them matters, however few their points.
HUMAN_BANDS = (2.5, 5.0, 10.0, 20.0)
IOU_WEIGHT, HUMAN_WEIGHT, OVERLOOKED_WEIGHT = 1.5, 0.4, 0.2
TEACHER_WEIGHT = 2.0
# Softer probabilities also show which class the teacher would have said next.
TEMPERATURE = 2.0


def _bands(ranges: Tensor, limits: tuple[float, ...]) -> Tensor:
    """[band, voxel]: 1 where the voxel lies in the band."""
    band = torch.bucketize(ranges, ranges.new_tensor(limits))
    return torch.nn.functional.one_hot(band, len(limits) + 1).T.float()


def _missed_iou(probabilities: Tensor, inside: Tensor, outside: Tensor, bands: Tensor) -> Tensor:
    """The mean over each class in each band. Points weigh as `inside` or `outside` of a class."""
    totals, overlap = bands @ inside, bands @ (probabilities * inside)
    union = totals + bands @ (probabilities * outside)
    present = totals > 5
    misses = (1 - overlap / union.clamp(min=1)) * present
    return misses.sum() / present.sum().clamp(min=1)


class SegmentationLoss:
    """A target is a set of classes, and its probability is their sum."""

    def __init__(
        self, membership: Tensor, class_counts: Tensor, class_ids: Sequence[int] = ()
    ) -> None:
        """SemanticKITTI's `class_ids` tell which classes are people, vehicles and ground."""
        self.membership = membership
        self.humans, self.road_users, self.ground = (
            [index for index, class_id in enumerate(class_ids) if class_id in kind]
            for kind in (ids.HUMANS, ids.ROAD_USERS, ids.GROUND)
        )
        # A teacher that takes furniture for people would pass that on, even where it is right.
        self.taught_classes = [i for i in range(len(class_counts)) if i not in self.humans]
        # Rare classes weigh more, but far less than their rarity.
        self.weights = (membership @ (class_counts / class_counts.sum()).float() + 0.002) ** -0.4

    def __call__(
        self,
        logits: Tensor,
        voxel_of_point: Tensor,
        targets: Tensor,
        ranges: Tensor,
        taught: Tensor | None = None,
    ) -> Tensor:
        """`ranges` are the points', and `taught` are a teacher's logits for the same voxels."""
        voxels, sets = len(logits), len(self.membership)
        ranges = ranges.new_zeros(voxels).scatter_reduce(0, voxel_of_point, ranges, "amax")
        cells = (voxel_of_point * sets + targets)[targets != IGNORED]
        counts = torch.bincount(cells, minlength=voxels * sets).view(voxels, sets).float()
        # Between counting points, as the score does, and voxels, which is fair to far things.
        truth = counts / counts.sum(1, keepdim=True).clamp(min=1) ** 0.4
        probabilities = logits.softmax(1)
        weighted = truth * self.weights
        surprise = -(probabilities @ self.membership.T + 1e-12).log()
        cross_entropy = (surprise * weighted).sum() / weighted.sum().clamp(min=1)

        loss = cross_entropy + IOU_WEIGHT * self._missed_classes(probabilities, truth, ranges)
        loss = loss + HUMAN_WEIGHT * self._missed_humans(probabilities, truth, ranges)
        loss = loss + OVERLOOKED_WEIGHT * self._overlooked(probabilities, truth)
        return loss if taught is None else loss + self._distillation(logits, taught, weighted)

    def _missed_classes(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        # A set says nothing for the classes in it, but still counts against those outside.
        inside, outside = truth[:, : probabilities.shape[1]], truth @ (1 - self.membership)
        return _missed_iou(probabilities, inside, outside, _bands(ranges, BANDS))

    def _missed_humans(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        inside, outside = self._split(truth, self.humans)
        is_human = probabilities[:, self.humans].sum(1, keepdim=True)
        return _missed_iou(is_human, inside, outside, _bands(ranges, HUMAN_BANDS))

    def _overlooked(self, probabilities: Tensor, truth: Tensor) -> Tensor:
        """Taking a vehicle or a person for ground is the worst mistake, and so costs extra."""
        inside, outside = self._split(truth, self.road_users)
        # Where a tyre meets the road, either answer will do.
        weights = inside * (outside == 0)
        is_ground = probabilities[:, self.ground].sum(1, keepdim=True)
        surprise = -(1 - is_ground).clamp(min=1e-6).log()
        return (surprise * weights).sum() / weights.sum().clamp(min=1)

    def _split(self, truth: Tensor, classes: list[int]) -> tuple[Tensor, Tensor]:
        """[voxel, 1] each: the points that are surely of these classes, and surely not."""
        shared = self.membership[:, classes].sum(1, keepdim=True)
        is_inside = shared == self.membership.sum(1, keepdim=True)
        return truth @ is_inside.float(), truth @ (shared == 0).float()

    def _distillation(self, logits: Tensor, taught: Tensor, truth: Tensor) -> Tensor:
        """Only where the teacher is right, so that its mistakes can still be unlearnt."""
        logits, taught = logits[:, self.taught_classes], taught[:, self.taught_classes]
        is_right = self.membership.T[self.taught_classes][taught.argmax(1)]
        ours, theirs = ((scores / TEMPERATURE).log_softmax(1) for scores in (logits, taught))
        divergence = (theirs.exp() * (theirs - ours)).sum(1) * TEMPERATURE**2
        weights = (truth * is_right).sum(1)
        return TEACHER_WEIGHT * (divergence * weights).sum() / truth.sum().clamp(min=1)
