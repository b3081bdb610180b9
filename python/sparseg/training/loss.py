"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may disagree."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparseg.training.classes import IGNORED
from sparseg.training.simulator import ids

# Metres. IoU is counted in each band of range, or one near thing would outweigh dozens of far ones.
BANDS = (8.0,)
# People are counted once more, in narrower bands: each of them matters, however few their points.
HUMAN_BANDS = (2.5, 5.0, 10.0, 20.0)
IOU_WEIGHT, HUMAN_WEIGHT, OVERLOOKED_WEIGHT, EACH_PERSON_WEIGHT = 1.5, 0.4, 0.2, 0.1
# Most scans of a robot have no noise at all, and far more of the training samples do.
FALSE_NOISE_WEIGHT = 2.5
# Someone with fewer points than this counts for less than a whole person.
WHOLE_PERSON_POINTS = 15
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


def _taken_for(classes: list[int], probabilities: Tensor, weights: Tensor) -> Tensor:
    """The mean cross-entropy of voxels that are none of these classes. `weights` are [voxel, 1]."""
    surprise = -(1 - probabilities[:, classes].sum(1, keepdim=True)).clamp(min=1e-6).log()
    return (surprise * weights).sum() / weights.sum().clamp(min=1)


class SegmentationLoss:
    """A target is a set of classes, and its probability is their sum."""

    def __init__(
        self, membership: Tensor, class_counts: Tensor, class_ids: Sequence[int] = ()
    ) -> None:
        """SemanticKITTI's `class_ids` tell which classes are people, vehicles, ground and noise."""
        self.membership = membership
        self.humans, self.road_users, self.harmless = (
            [index for index, class_id in enumerate(class_ids) if class_id in kind]
            for kind in (ids.HUMANS, ids.ROAD_USERS, (*ids.GROUND, ids.NOISE))
        )
        self.noise = [index for index, class_id in enumerate(class_ids) if class_id == ids.NOISE]
        self.real_classes = [i for i in range(len(class_counts)) if i not in self.noise]
        # A teacher that takes furniture for people would pass that on, even where it is right.
        # It may also have never seen noise.
        self.taught_classes = [i for i in self.real_classes if i not in self.humans]
        # Rare classes weigh more, but far less than their rarity.
        self.weights = (membership @ (class_counts / class_counts.sum()).float() + 0.002) ** -0.4

    def __call__(
        self,
        logits: Tensor,
        voxel_of_point: Tensor,
        targets: Tensor,
        ranges: Tensor,
        taught: Tensor | None = None,
        instances: Tensor | None = None,
    ) -> Tensor:
        """`ranges` and `instances` are the points'. `taught` are a teacher's logits."""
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
        loss = loss + FALSE_NOISE_WEIGHT * self._false_noise(probabilities, truth)
        if instances is not None:
            missed = self._missed_people(probabilities, voxel_of_point, targets, instances)
            loss = loss + EACH_PERSON_WEIGHT * missed
        return loss if taught is None else loss + self._distillation(logits, taught, weighted)

    def _missed_classes(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        # A set says nothing for the classes in it, but still counts against those outside.
        inside, outside = truth[:, : probabilities.shape[1]], truth @ (1 - self.membership)
        # Noise is left out. Its few far points would weigh as a whole class, and then every lone
        # far return would be called noise.
        real, bands = self.real_classes, _bands(ranges, BANDS)
        return _missed_iou(probabilities[:, real], inside[:, real], outside[:, real], bands)

    def _missed_humans(self, probabilities: Tensor, truth: Tensor, ranges: Tensor) -> Tensor:
        inside, outside = self._split(truth, self.humans)
        is_human = probabilities[:, self.humans].sum(1, keepdim=True)
        return _missed_iou(is_human, inside, outside, _bands(ranges, HUMAN_BANDS))

    def _missed_people(
        self, probabilities: Tensor, voxel_of_point: Tensor, targets: Tensor, instances: Tensor
    ) -> Tensor:
        """Each person weighs the same, or one in full view would outweigh ten behind desks."""
        rows = torch.isin(targets, targets.new_tensor(self.humans)) & (instances > 0)
        _, person, sizes = instances[rows].unique(return_inverse=True, return_counts=True)
        weights = 1 / sizes.clamp(min=WHOLE_PERSON_POINTS)[person]
        is_human = probabilities[voxel_of_point[rows]][:, self.humans].sum(1)
        surprise = -is_human.clamp(min=1e-6).log()
        return (surprise * weights).sum() / weights.sum().clamp(min=1)

    def _overlooked(self, probabilities: Tensor, truth: Tensor) -> Tensor:
        """Taking a vehicle or a person for ground or noise is the worst mistake of all."""
        inside, outside = self._split(truth, self.road_users)
        # Where a tyre meets the road, either answer will do.
        return _taken_for(self.harmless, probabilities, inside * (outside == 0))

    def _false_noise(self, probabilities: Tensor, truth: Tensor) -> Tensor:
        _, real = self._split(truth, self.noise)
        return _taken_for(self.noise, probabilities, real)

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
