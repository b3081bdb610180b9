"""The U-Net. The names in its state dict are the tensor names of the model file."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sparseg.training import native
from sparseg.training.sparse import KernelMap, Level, convolve, pool

POOLING_MODES = {"max_pooling": "max", "average_pooling": "mean"}


@dataclass(frozen=True)
class Stage:
    entry_width: int  # The number of channels after the stage's down- or up-sampling.
    width: int
    blocks: int = 1
    convs_per_block: int = 2


@dataclass(frozen=True)
class Architecture:
    stem: list[int]
    encoder: list[Stage]
    decoder: list[Stage]
    stem_kernel_size: int = 3
    downsampling: str = "max_pooling"
    skips: str = "union"
    norm_epsilon: float = 1e-5

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Architecture":
        stages = {half: [Stage(**s) for s in fields[half]] for half in ("encoder", "decoder")}
        return Architecture(**{**fields, **stages})


# Widths are multiples of 16, so that they fill SIMD vectors and tensor-core tiles. The coarsest
# level is cheap, and its receptive field is large enough to tell a sidewalk from the road.
BUILTIN = Architecture(
    stem=[16, 16],
    encoder=[Stage(16, 32), Stage(32, 48), Stage(48, 64), Stage(64, 64), Stage(64, 64)],
    decoder=[Stage(width, width, convs_per_block=1) for width in (64, 64, 48, 32, 16)],
)


class Conv(nn.Module):
    """A convolution and its batch norm, then any residual, and then a ReLU."""

    def __init__(self, size: int, c_in: int, c_out: int, epsilon: float, relu: bool = True) -> None:
        super().__init__()
        self.relu = relu
        self.kernel = nn.Parameter(torch.randn(size**3, c_in, c_out) / (size**3 * c_in) ** 0.5)
        self.norm = nn.BatchNorm1d(c_out, epsilon)

    def forward(
        self, x: Tensor, pairs: KernelMap | None = None, residual: Tensor | None = None
    ) -> Tensor:
        x = convolve(x, self.kernel, pairs) if pairs else x @ self.kernel[0]
        if native.takes(x) and x.requires_grad and self.training:
            return native.normalize(x, self.norm, residual, self.relu)
        x = self.norm(x) if residual is None else self.norm(x) + residual
        return x.relu_() if self.relu else x


class Block(nn.Module):
    def __init__(self, c_in: int, stage: Stage, epsilon: float) -> None:
        super().__init__()
        inputs = [c_in] + [stage.width] * (stage.convs_per_block - 1)
        self.convs = nn.ModuleList(Conv(3, c, stage.width, epsilon) for c in inputs)
        self.shortcut = None if c_in == stage.width else Conv(1, c_in, stage.width, epsilon, False)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        residual = self.shortcut(x) if self.shortcut else x
        *inner, last = self.convs
        for conv in inner:
            x = conv(x, level.cube(3))
        return last(x, level.cube(3), residual)


class Blocks(nn.ModuleList):
    def __init__(self, c_in: int, stage: Stage, epsilon: float) -> None:
        inputs = [c_in] + [stage.width] * (stage.blocks - 1)
        super().__init__(Block(c, stage, epsilon) for c in inputs)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        for block in self:
            x = block(x, level)
        return x


class Encoder(nn.Module):
    def __init__(self, c_in: int, stage: Stage, shape: Architecture) -> None:
        super().__init__()
        self.pooling = POOLING_MODES.get(shape.downsampling)
        if not self.pooling:
            self.down = Conv(2, c_in, stage.entry_width, shape.norm_epsilon)
        self.blocks = Blocks(stage.entry_width, stage, shape.norm_epsilon)

    def forward(self, x: Tensor, links: KernelMap, level: Level) -> Tensor:
        x = pool(x, links, self.pooling) if self.pooling else self.down(x, links)
        return self.blocks(x, level)


class Decoder(nn.Module):
    def __init__(self, c_in: int, c_skip: int, stage: Stage, shape: Architecture) -> None:
        super().__init__()
        self.concatenates = shape.skips == "concatenation"
        self.up = Conv(2, c_in, stage.entry_width, shape.norm_epsilon)
        merged = stage.entry_width + (c_skip if self.concatenates else 0)
        self.blocks = Blocks(merged, stage, shape.norm_epsilon)

    def forward(self, x: Tensor, skip: Tensor, links: KernelMap, level: Level) -> Tensor:
        x = self.up(x, links.transposed())
        return self.blocks(torch.cat([x, skip], 1) if self.concatenates else x + skip, level)


class Classifier(nn.Module):
    def __init__(self, c_in: int, classes: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(1, c_in, classes) / c_in)
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.kernel[0])


class UNet(nn.Module):
    def __init__(self, shape: Architecture, features: int, classes: int) -> None:
        super().__init__()
        self.shape = shape
        self.stem = nn.ModuleList(
            Conv(shape.stem_kernel_size, c_in, c_out, shape.norm_epsilon)
            for c_in, c_out in zip([features, *shape.stem], shape.stem, strict=False)
        )
        width, skips = shape.stem[-1], []
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for stage in shape.encoder:
            self.encoder.append(Encoder(width, stage, shape))
            skips.append(width)
            width = stage.width
        for stage in shape.decoder:
            self.decoder.append(Decoder(width, skips.pop(), stage, shape))
            width = stage.width
        self.classifier = Classifier(width, classes)

    def forward(self, x: Tensor, keys: Tensor) -> Tensor:
        """Returns one row of logits for each voxel. `keys` must be sorted."""
        level, skips = Level(keys), []
        for conv in self.stem:
            x = conv(x, level.cube(self.shape.stem_kernel_size))
        for encoder in self.encoder:
            coarser, links = level.coarser()
            skips.append((x, links, level))
            x, level = encoder(x, links, coarser), coarser
        for decoder in self.decoder:
            x = decoder(x, *skips.pop())
        return self.classifier(x)
