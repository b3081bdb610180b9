"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may disagree."""

import torch
from torch import Tensor

from training.classes import IGNORED


class SegmentationLoss:
    """A target is a set of classes, and its probability is their sum."""

    def __init__(self, membership: Tensor, class_counts: Tensor) -> None:
        self.membership = membership
        # Rare classes weigh more, but far less than their rarity.
        self.weights = (membership @ (class_counts / class_counts.sum()).float() + 0.002) ** -0.4

    def __call__(self, logits: Tensor, voxel_of_point: Tensor, targets: Tensor) -> Tensor:
        voxels, (sets, classes) = len(logits), self.membership.shape
        cells = (voxel_of_point * sets + targets)[targets != IGNORED]
        counts = torch.bincount(cells, minlength=voxels * sets).view(voxels, sets).float()
        # Between counting points, as the score does, and voxels, which is fair to far things.
        truth = counts / counts.sum(1, keepdim=True).clamp(min=1) ** 0.4
        probabilities = logits.softmax(1)
        weighted = truth * self.weights
        surprise = -(probabilities @ self.membership.T + 1e-12).log()
        cross_entropy = (surprise * weighted).sum() / weighted.sum().clamp(min=1)

        # A set says nothing for the classes in it, but still counts against those outside.
        totals = truth[:, :classes].sum(0)
        overlap = (probabilities * truth[:, :classes]).sum(0)
        union = totals + (probabilities * (truth @ (1 - self.membership))).sum(0)
        present = totals > 5
        misses = (1 - overlap / union.clamp(min=1)) * present
        return cross_entropy + 1.5 * misses.sum() / present.sum().clamp(min=1)
