"""MinkUNet18 on spconv with random weights, and the same network as a sparseg model file."""

from pathlib import Path
from typing import Any

import spconv.pytorch as spconv
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from minkunet_file import BLOCKS, CLASSES, VOXEL_SIZE, metadata, widths


def quantize(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each voxel's batch index and cell, its mean point, and each point's voxel."""
    cells = (points[:, :3] / torch.full((3,), VOXEL_SIZE)).floor().int()
    cells, voxel_of_point = (cells - cells.amin(0)).unique(dim=0, return_inverse=True)
    means = torch.zeros(len(cells), 4).index_add_(0, voxel_of_point, points)
    means /= voxel_of_point.bincount()[:, None]
    return nn.functional.pad(cells, (1, 0)), means, voxel_of_point


class Layer(nn.Module):
    """A convolution with its batch norm folded in. `conv` is None where the kernel's size is 1."""

    def __init__(self, inputs: int, outputs: int, conv: Any = None) -> None:
        super().__init__()
        self.conv = conv or nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.pairs = 0
        self.is_settled = False

    def forward(self, x: Any) -> Any:
        is_dense = isinstance(self.conv, nn.Linear)
        y = x.replace_feature(self.conv(x.features)) if is_dense else self.conv(x)
        if not self.is_settled:
            self._settle(x, y)
        y.features.add_(self.bias)
        return y

    def _settle(self, x: Any, y: Any) -> None:
        """Scales each channel as a trained batch norm would, so that signals survive 49 layers."""
        scale = 1 / y.features.std(0)
        self.conv.weight.mul_(scale.view(-1, *[1] * (self.conv.weight.dim() - 1)))
        self.bias.copy_(-y.features.mul_(scale).mean(0))
        self.pairs, self.is_settled = max(len(x.features), len(y.features)), True
        if isinstance(self.conv, spconv.SubMConv3d):
            # spconv counts only one of each pair of opposite offsets, and does not count the
            # centre.
            self.pairs += 2 * int(y.indice_dict[self.conv.indice_key].indice_pair_num.sum())

    def kernel(self) -> Tensor:
        """Returns the kernel in sparseg's layout: [offset (x runs fastest), input, output]."""
        weight = self.conv.weight
        return weight.T[None] if weight.dim() == 2 else weight.permute(3, 2, 1, 4, 0).flatten(0, 2)


def relu(x: Any) -> Any:
    x.features.relu_()
    return x


def submanifold(inputs: int, outputs: int, level: int) -> Layer:
    conv = spconv.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=f"level{level}")
    return Layer(inputs, outputs, conv)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, level: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            submanifold(width, outputs, level) for width in (inputs, outputs)
        )
        self.shortcut = Layer(inputs, outputs) if inputs != outputs else nn.Identity()

    def forward(self, x: Any) -> Any:
        y = self.convs[1](relu(self.convs[0](x)))
        y.features.add_(self.shortcut(x).features)
        return relu(y)


class Stage(nn.Module):
    """A stage that downsamples to `level`. If `skip` gives a skip's width, it upsamples instead."""

    def __init__(self, inputs: int, outputs: int, level: int, skip: int = 0) -> None:
        super().__init__()
        if skip:
            up = spconv.SparseInverseConv3d(inputs, outputs, 2, f"to{level + 1}", bias=False)
            self.up = Layer(inputs, outputs, up)
        else:
            down = spconv.SparseConv3d(inputs, inputs, 2, 2, bias=False, indice_key=f"to{level}")
            self.down = Layer(inputs, inputs, down)
        entry = outputs if skip else inputs
        sizes = [entry + skip] + [outputs] * (BLOCKS - 1)
        self.blocks = nn.ModuleList(Block(width, outputs, level) for width in sizes)

    def forward(self, x: Any, skip: Any = None) -> Any:
        x = relu(self.down(x) if skip is None else self.up(x))
        if skip is not None:
            x = x.replace_feature(torch.cat([x.features, skip.features], 1))
        for block in self.blocks:
            x = block(x)
        return x


class MinkUNet(nn.Module):
    """The first forward pass scales the random weights, and must run on the CPU."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.factor, (down, up) = factor, widths(factor)
        self.stem = nn.ModuleList(submanifold(width, down[0], 0) for width in (4, down[0]))
        self.encoder = nn.ModuleList(Stage(down[i], down[i + 1], i + 1) for i in range(4))
        self.decoder = nn.ModuleList(Stage(up[i], up[i + 1], 3 - i, down[3 - i]) for i in range(4))
        self.classifier = Layer(up[-1], CLASSES)
        self.use(spconv.ConvAlgo.Native)

    def use(self, algorithm: Any) -> None:
        """Sets spconv's algorithm. Only Native runs on a CPU. A GPU prefers MaskImplicitGemm."""
        for layer in self.layers().values():
            layer.conv.algo = algorithm

    def to_gpu(self) -> None:
        self.cuda().half().use(spconv.ConvAlgo.MaskImplicitGemm)

    def forward(self, cells: Tensor, features: Tensor, extent: list[int]) -> Tensor:
        """Returns each voxel's class. Unless `extent` is a multiple of 16, spconv drops voxels."""
        x, skips = spconv.SparseConvTensor(features, cells, extent, 1), []
        for layer in self.stem:
            x = relu(layer(x))
        for stage in self.encoder:
            skips.append(x)
            x = stage(x)
        for stage in self.decoder:
            x = stage(x, skips.pop())
        return self.classifier(x).features.argmax(1)

    def layers(self) -> dict[str, Layer]:
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Layer)}

    def multiply_adds(self) -> int:
        return sum(layer.pairs * layer.kernel()[0].numel() for layer in self.layers().values())

    def write(self, path: Path) -> None:
        tensors = {}
        for name, layer in self.layers().items():
            tensors[f"{name}.kernel"] = layer.kernel().contiguous()
            if layer is self.classifier:
                tensors[f"{name}.bias"] = layer.bias.data
            else:
                one = torch.ones_like(layer.bias)
                norm = {
                    "weight": one,
                    "bias": layer.bias,
                    "running_mean": 0 * one,
                    "running_var": one,
                }
                tensors |= {f"{name}.norm.{part}": value.clone() for part, value in norm.items()}
        save_file(tensors, path, metadata(self.factor))
