"""Compares the C kernels and the fast form of Muon with plain PyTorch."""

import copy

import pytest
import torch

from sparseg.training import native
from sparseg.training.network import BUILTIN, Architecture, Stage, UNet
from sparseg.training.optimizer import orthogonalize
from sparseg.training.recipe import sensor_independent
from sparseg.training.simulator.places import kitti_sensor, simulate

ODD_WIDTHS = Architecture(
    [5], [Stage(7, 18, 2)], [Stage(9, 3)], 5, downsampling="convolution", skips="concatenation"
)


@pytest.fixture(autouse=True)
def plain_afterwards(monkeypatch):
    monkeypatch.setattr(native, "library", None)


@pytest.mark.parametrize("shape", [BUILTIN, ODD_WIDTHS], ids=["built-in", "odd widths"])
def test_native_kernels_give_pytorchs_logits_gradients_and_statistics(shape):
    torch.manual_seed(0)
    points = torch.from_numpy(simulate(0, "street", kitti_sensor(100)).points)
    voxels = sensor_independent(0.2, 1.73, intensity=False).quantize([points])
    start = UNet(shape, voxels.features.shape[1], 4)

    def step(network, features):
        logits = network(features, voxels.keys)
        logits.sin().sum().backward()
        statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        return [logits.detach(), *statistics], [weights.grad for weights in network.parameters()]

    values, gradients = step(copy.deepcopy(start).double(), voxels.features.double())
    native.load()
    found_values, found_gradients = step(start, voxels.features)
    torch.testing.assert_close(found_values, values, rtol=1e-4, atol=1e-4, check_dtype=False)
    # Gradients are compared by their norm, because rounding flips a few ReLUs and maxima.
    for found, expected in zip(found_gradients, gradients, strict=True):
        assert (found - expected).norm() < 0.02 * expected.norm()


def test_without_a_compiler_the_error_names_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match="install GCC or Clang"):
        native.load()


@pytest.mark.parametrize("rank", [3, 48])
def test_orthogonalizing_keeps_the_directions_and_evens_out_their_lengths(rank):
    torch.manual_seed(0)
    matrix = torch.randn(400, rank) @ torch.diag(torch.logspace(0, -1, rank))
    matrix = matrix @ torch.linalg.qr(torch.randn(48, 48))[0][:rank]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    lengths = left.T @ orthogonalize(matrix) @ right.T
    assert ((lengths.diagonal()[:rank] - 1).abs() < 0.35).all()
    assert (lengths - lengths.diagonal().diag()).abs().max() < 0.01
    assert (lengths.diagonal()[rank:].abs() < 0.01).all()
