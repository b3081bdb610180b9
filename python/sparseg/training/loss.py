"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may differ in label."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparseg.training.classes import IGNORED
from sparseg.training.simulator import ids

# The limits between bands of range, in metres. The IoU is computed for each band, because one near
# object would otherwise outweigh dozens of far objects.
BANDS = (8.0,)
# People get a second IoU term with narrower bands, because every person matters, even with few
# points.
HUMAN_BANDS = (2.5, 5.0, 10.0, 20.0)
IOU_WEIGHT, HUMAN_WEIGHT, OVERLOOKED_WEIGHT, EACH_PERSON_WEIGHT = 1.5, 0.4, 0.2, 0.1
# This weight is high because noise is far more common in the training samples than in real use.
FALSE_NOISE_WEIGHT = 2.5
# A person with fewer points than this gets less than the full weight.
WHOLE_PERSON_POINTS = 15
TEACHER_WEIGHT = 2.0
# The softmax temperature for distillation. Softer probabilities also show the teacher's second
# choice.
TEMPERATURE = 2.0


def _bands(ranges: Tensor, limits: tuple[float, ...]) -> Tensor:
    """Returns a [band, voxel] matrix that is 1 where the voxel lies in the band."""
    band = torch.bucketize(ranges, ranges.new_tensor(limits))
    return torch.nn.functional.one_hot(band, len(limits) + 1).T.float()


def _missed_iou(probabilities: Tensor, inside: Tensor, outside: Tensor, bands: Tensor) -> Tensor:
    """Returns 1 - soft IoU, averaged over the classes and bands that have enough points.

    `inside` and `outside` are [voxel, class]. They weigh the points that are known to be of the
    class, and the points that are known not to be.
    """
    totals, overlap = bands @ inside, bands @ (probabilities * inside)
    union = totals + bands @ (probabilities * outside)
    present = totals > 5
    misses = (1 - overlap / union.clamp(min=1)) * present
    return misses.sum() / present.sum().clamp(min=1)


def _mistaken_for(classes: list[int], probabilities: Tensor, weights: Tensor) -> Tensor:
    """Returns the mean cross-entropy for predicting any of `classes` where that is wrong.

    `weights` is [voxel, 1], and is 0 for voxels that are not to be counted.
    """
    log_loss = -(1 - probabilities[:, classes].sum(1, keepdim=True)).clamp(min=1e-6).log()
    return (log_loss * weights).sum() / weights.sum().clamp(min=1)


class SegmentationLoss:
    """The training loss. A target is a set of classes, whose probabilities are summed."""

    def __init__(
        self, membership: Tensor, class_counts: Tensor, class_ids: Sequence[int] = ()
    ) -> None:
        """`class_ids` are SemanticKITTI ids. They identify people, vehicles, ground and noise."""
        self.membership = membership
        self.humans, self.road_users, self.harmless = (
            [index for index, class_id in enumerate(class_ids) if class_id in kind]
            for kind in (ids.HUMANS, ids.ROAD_USERS, (*ids.GROUND, ids.NOISE))
        )
        self.noise = [index for index, class_id in enumerate(class_ids) if class_id == ids.NOISE]
        self.real_classes = [i for i in range(len(class_counts)) if i not in self.noise]
        # Distillation leaves out people, because a teacher that confuses furniture with people
        # would pass that on even where its first choice is right. It leaves out noise, because the
        # teacher may never have been trained on noise.
        self.distilled_classes = [i for i in self.real_classes if i not in self.humans]
        # Rare classes weigh more, but by much less than the inverse of their frequency.
        self.weights = (membership @ (class_counts / class_counts.sum()).float() + 0.002) ** -0.4

    def __call__(
        self,
        logits: Tensor,
        voxel_of_point: Tensor,
        targets: Tensor,
        ranges: Tensor,
        teacher_logits: Tensor | None = None,
        instances: Tensor | None = None,
    ) -> Tensor:
        """`targets`, `ranges` and `instances` have one value for each point.

        `logits` and `teacher_logits` have one row for each voxel.
        """
        voxels, sets = len(logits), len(self.membership)
        ranges = ranges.new_zeros(voxels).scatter_reduce(0, voxel_of_point, ranges, "amax")
        cells = (voxel_of_point * sets + targets)[targets != IGNORED]
        counts = torch.bincount(cells, minlength=voxels * sets).view(voxels, sets).float()
        # The exponent is a compromise. Counting points matches the score, but counting voxels is
        # fairer to far objects.
        truth = counts / counts.sum(1, keepdim=True).clamp(min=1) ** 0.4
        probabilities = logits.softmax(1)
        weighted = truth * self.weights
        log_loss = -(probabilities @ self.membership.T + 1e-12).log()
        cross_entropy = (log_loss * weighted).sum() / weighted.sum().clamp(min=1)

        loss = cross_entropy + IOU_WEIGHT * self._missed_classes(probabilities, truth, ranges)
        loss = loss + HUMAN_WEIGHT * self._missed_humans(probabilities, truth, ranges)
        loss = loss + OVERLOOKED_WEIGHT * self._overlooked(probabilities, truth)
        loss = loss + FALSE_NOISE_WEIGHT * self._false_noise(probabilities, truth)
        if instances is not None:
            missed = self._missed_people(probabilities, voxel_of_point, targets, instances)
            loss = loss + EACH_PERSON_WEIGHT * missed
        return (
            loss
            if teacher_logits is None
            else loss + self._distillation(logits, teacher_logits, weighted)
        )

    def _missed_classes(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        # A label that allows several classes is no evidence for any one of them, but it is evidence
        # against all other classes.
        inside, outside = truth[:, : probabilities.shape[1]], truth @ (1 - self.membership)
        # Noise is left out. Its few far points would weigh as much as a whole class, and the model
        # would learn to label every isolated far return as noise.
        real, bands = self.real_classes, _bands(ranges, BANDS)
        return _missed_iou(probabilities[:, real], inside[:, real], outside[:, real], bands)

    def _missed_humans(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        inside, outside = self._split(truth, self.humans)
        is_human = probabilities[:, self.humans].sum(1, keepdim=True)
        return _missed_iou(is_human, inside, outside, _bands(ranges, HUMAN_BANDS))

    def _missed_people(
        self, probabilities: Tensor, voxel_of_point: Tensor, targets: Tensor, instances: Tensor
    ) -> Tensor:
        """Weighs people equally, so that one in full view does not outweigh ten behind desks."""
        rows = torch.isin(targets, targets.new_tensor(self.humans)) & (instances > 0)
        _, person, sizes = instances[rows].unique(return_inverse=True, return_counts=True)
        weights = 1 / sizes.clamp(min=WHOLE_PERSON_POINTS)[person]
        is_human = probabilities[voxel_of_point[rows]][:, self.humans].sum(1)
        log_loss = -is_human.clamp(min=1e-6).log()
        return (log_loss * weights).sum() / weights.sum().clamp(min=1)

    def _overlooked(self, probabilities: Tensor, truth: Tensor) -> Tensor:
        """Penalises the most dangerous mistake: a vehicle or person labelled as ground or noise."""
        inside, outside = self._split(truth, self.road_users)
        # A voxel that holds other points too, as where a tyre meets the road, is not counted.
        return _mistaken_for(self.harmless, probabilities, inside * (outside == 0))

    def _false_noise(self, probabilities: Tensor, truth: Tensor) -> Tensor:
        _, real = self._split(truth, self.noise)
        return _mistaken_for(self.noise, probabilities, real)

    def _split(self, truth: Tensor, classes: list[int]) -> tuple[Tensor, Tensor]:
        """Returns the weights of the points that are surely in `classes`, and surely not in them.

        Both results are [voxel, 1].
        """
        shared = self.membership[:, classes].sum(1, keepdim=True)
        is_inside = shared == self.membership.sum(1, keepdim=True)
        return truth @ is_inside.float(), truth @ (shared == 0).float()

    def _distillation(self, logits: Tensor, teacher_logits: Tensor, truth: Tensor) -> Tensor:
        """Pulls the model towards the teacher, but only where the teacher's prediction is right."""
        logits, teacher_logits = (
            logits[:, self.distilled_classes],
            teacher_logits[:, self.distilled_classes],
        )
        is_right = self.membership.T[self.distilled_classes][teacher_logits.argmax(1)]
        ours, theirs = (
            (scores / TEMPERATURE).log_softmax(1) for scores in (logits, teacher_logits)
        )
        divergence = (theirs.exp() * (theirs - ours)).sum(1) * TEMPERATURE**2
        weights = (truth * is_right).sum(1)
        return TEACHER_WEIGHT * (divergence * weights).sum() / truth.sum().clamp(min=1)
