"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may disagree."""

from collections.abc import Collection

import torch
from torch import Tensor

from training.classes import IGNORED

# Metres. IoU is counted apart beyond this, or one near person would outweigh dozens of far ones.
FAR = 8.0
TEACHER_WEIGHT = 2.0
# Softer probabilities also show which class the teacher would have said next.
TEMPERATURE = 2.0


class SegmentationLoss:
    """A target is a set of classes, and its probability is their sum."""

    def __init__(
        self, membership: Tensor, class_counts: Tensor, untaught: Collection[int] = ()
    ) -> None:
        """A teacher has no say in how likely the classes in `untaught` are."""
        self.membership = membership
        self.taught_classes = [i for i in range(len(class_counts)) if i not in untaught]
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
        is_far = torch.zeros(len(logits), device=logits.device)
        is_far[voxel_of_point[ranges > FAR]] = 1
        voxels, sets = len(logits), len(self.membership)
        cells = (voxel_of_point * sets + targets)[targets != IGNORED]
        counts = torch.bincount(cells, minlength=voxels * sets).view(voxels, sets).float()
        # Between counting points, as the score does, and voxels, which is fair to far things.
        truth = counts / counts.sum(1, keepdim=True).clamp(min=1) ** 0.4
        probabilities = logits.softmax(1)
        weighted = truth * self.weights
        surprise = -(probabilities @ self.membership.T + 1e-12).log()
        cross_entropy = (surprise * weighted).sum() / weighted.sum().clamp(min=1)

        bands = torch.stack([1 - is_far, is_far])
        loss = cross_entropy + 1.5 * self._missed_iou(probabilities, truth, bands)
        return loss if taught is None else loss + self._distillation(logits, taught, weighted)

    def _missed_iou(self, probabilities: Tensor, truth: Tensor, bands: Tensor) -> Tensor:
        """The mean over each class in each band of voxels."""
        # A set says nothing for the classes in it, but still counts against those outside.
        alone = truth[:, : probabilities.shape[1]]
        totals, overlap = bands @ alone, bands @ (probabilities * alone)
        union = totals + bands @ (probabilities * (truth @ (1 - self.membership)))
        present = totals > 5
        misses = (1 - overlap / union.clamp(min=1)) * present
        return misses.sum() / present.sum().clamp(min=1)

    def _distillation(self, logits: Tensor, taught: Tensor, truth: Tensor) -> Tensor:
        """Only where the teacher is right, so that its mistakes can still be unlearnt."""
        logits, taught = logits[:, self.taught_classes], taught[:, self.taught_classes]
        is_right = self.membership.T[self.taught_classes][taught.argmax(1)]
        ours, theirs = ((scores / TEMPERATURE).log_softmax(1) for scores in (logits, taught))
        divergence = (theirs.exp() * (theirs - ours)).sum(1) * TEMPERATURE**2
        weights = (truth * is_right).sum(1)
        return TEACHER_WEIGHT * (divergence * weights).sum() / truth.sum().clamp(min=1)
