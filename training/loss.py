"""Class-weighted cross-entropy plus soft IoU, on voxels whose points may disagree."""

import torch
from torch import Tensor

from training.dataset import IGNORED


def class_weights(counts: Tensor) -> Tensor:
    """Rare classes weigh more, but far less than their rarity; the mean over points is 1."""
    shares = counts / counts.sum()
    weights = (shares + 0.002) ** -0.4
    return (weights / (weights * shares).sum()).float()


def segmentation_loss(
    logits: Tensor, voxel_of_point: Tensor, classes: Tensor, weights: Tensor
) -> Tensor:
    cells = (voxel_of_point * logits.shape[1] + classes)[classes != IGNORED]
    counts = torch.bincount(cells, minlength=logits.numel()).view_as(logits).float()
    # Between counting points, as the score does, and voxels, which is fair to far things.
    truth = counts / counts.sum(1, keepdim=True).clamp(min=1).sqrt()
    log_probabilities = logits.log_softmax(1)
    weighted = truth * weights
    cross_entropy = -(log_probabilities * weighted).sum() / weighted.sum().clamp(min=1)

    probabilities, totals = log_probabilities.exp(), truth.sum(0)
    overlap = (probabilities * truth).sum(0)
    union = truth.sum(1) @ probabilities + totals - overlap
    present = totals > 5
    misses = (1 - overlap / union.clamp(min=1)) * present
    return cross_entropy + 1.5 * misses.sum() / present.sum().clamp(min=1)
