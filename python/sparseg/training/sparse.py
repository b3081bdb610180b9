"""Sparse convolution and pooling in stock PyTorch, with MinkowskiEngine's semantics."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from sparseg.training import native

AXIS_BITS = 16
AXIS_BIAS = 1 << (AXIS_BITS - 1)
AXIS_STEPS = (1 << 2 * AXIS_BITS, 1 << AXIS_BITS, 1)
LOWEST_BITS = sum(AXIS_STEPS)


def pack(batch: Tensor, cells: Tensor) -> Tensor:
    """Packs each voxel into one integer key. Adding a constant to a key gives a neighbour's key."""
    # Half of each axis's range is left for offsets.
    if len(cells) and (farthest := int(cells.abs().max())) >= AXIS_BIAS // 2:
        raise ValueError(
            f"a point lies {farthest} voxels from its sensor, past the limit of {AXIS_BIAS // 2}; "
            "give scans in metres, in the sensor's frame"
        )
    steps = torch.tensor(AXIS_STEPS, device=cells.device)
    return (batch << 3 * AXIS_BITS) + ((cells + AXIS_BIAS) * steps).sum(1)


class Groups:
    """Reduces rows that have the same owner, with `embedding_bag`: `index_add_` is slower."""

    def __init__(self, owners: Tensor, count: int) -> None:
        self.order = owners.int().argsort(stable=True)
        sizes = torch.bincount(owners, minlength=count)
        self.starts = sizes.cumsum(0) - sizes

    def reduce(self, rows: Tensor, mode: str = "sum") -> Tensor:
        return embedding_bag(self.order, rows, self.starts, mode=mode)


@dataclass
class Side:
    """One side of a kernel map: the row that each pair reads or writes."""

    rows: Tensor
    count: int

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.rows, self.count)


@dataclass
class KernelMap:
    """The (source, target) row pairs of a kernel, sorted by kernel offset."""

    source: Side
    target: Side
    pairs_per_offset: list[int]

    def transposed(self) -> "KernelMap":
        return KernelMap(self.target, self.source, self.pairs_per_offset)


@dataclass
class Level:
    """The sorted voxels at one stride, and the kernel maps that the layers at that stride share."""

    keys: Tensor
    depth: int = 0
    _cubes: dict[int, KernelMap] = field(default_factory=dict)

    def cube(self, size: int) -> KernelMap:
        """Returns the submanifold kernel map for a cubic kernel of odd size."""
        if size not in self._cubes:
            self._cubes[size] = self._find_neighbours(size)
        return self._cubes[size]

    def _find_neighbours(self, size: int) -> KernelMap:
        span, count = range(-(size // 2), size // 2 + 1), len(self.keys)
        pairs: dict[tuple[int, int, int], tuple[Tensor, Tensor]] = {}
        # Only half of the columns are searched. Opposite offsets have the same pairs, swapped.
        for x, y in (column for column in product(span, span) if column >= (0, 0)):
            shifts = [(x * AXIS_STEPS[0] + y * AXIS_STEPS[1] + z) << self.depth for z in span]
            for z, (sources, targets) in zip(span, self._match_column(shifts), strict=True):
                pairs[x, y, z], pairs[-x, -y, -z] = (sources, targets), (targets, sources)
        ordered = [pairs[x, y, z] for z, y, x in product(span, repeat=3)]
        return KernelMap(
            Side(torch.cat([sources for sources, _ in ordered]), count),
            Side(torch.cat([targets for _, targets in ordered]), count),
            [len(sources) for sources, _ in ordered],
        )

    def _match_column(self, shifts: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields the sources and targets of each offset along z, from a single search."""
        if native.takes(self.keys):
            yield from (native.match_keys(self.keys, shift) for shift in shifts)
            return
        found = torch.searchsorted(self.keys, self.keys + shifts[0])
        for shift in shifts:
            hit = self.keys[found.clamp_(max=len(self.keys) - 1)] == self.keys + shift
            targets = hit.nonzero().squeeze(1)
            yield found[targets], targets
            found += hit

    def coarser(self) -> tuple["Level", KernelMap]:
        """Returns the next level, and the kernel map of a 2 x 2 x 2 kernel of stride 2 onto it."""
        keys, parents = (self.keys & ~(LOWEST_BITS << self.depth)).unique(return_inverse=True)
        x, y, z = ((self.keys // (step << self.depth)) & 1 for step in AXIS_STEPS)
        corners = x + 2 * y + 4 * z
        children = corners.argsort(stable=True)
        links = KernelMap(
            Side(children, len(self.keys)),
            Side(parents[children], len(keys)),
            torch.bincount(corners, minlength=8).tolist(),
        )
        return Level(keys, self.depth + 1), links


def _multiply(rows: Tensor, kernel: Tensor, sizes: list[int]) -> Tensor:
    products = rows.new_empty(len(rows), kernel.shape[2])
    for part, matrix, out in zip(rows.split(sizes), kernel, products.split(sizes), strict=True):
        torch.mm(part, matrix, out=out)
    return products


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, pairs: KernelMap) -> Tensor:
        gathered = features.index_select(0, pairs.source.rows)
        ctx.save_for_backward(gathered, kernel)
        ctx.pairs = pairs
        products = _multiply(gathered, kernel.detach(), pairs.pairs_per_offset)
        return pairs.target.groups.reduce(products)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, None]:
        gathered, kernel = ctx.saved_tensors
        sizes = ctx.pairs.pairs_per_offset
        grad = grads[0].contiguous().index_select(0, ctx.pairs.target.rows)
        parts = zip(gathered.split(sizes), grad.split(sizes), strict=True)
        kernel_grad = torch.stack([rows.T @ part for rows, part in parts])
        if not ctx.needs_input_grad[0]:
            return None, kernel_grad, None
        products = _multiply(grad, kernel.detach().mT.contiguous(), sizes)
        return ctx.pairs.source.groups.reduce(products), kernel_grad, None


def convolve(features: Tensor, kernel: Tensor, pairs: KernelMap) -> Tensor:
    """`kernel` is [offsets, input channels, output channels]."""
    function = native.Convolution if native.takes(features) else _Convolution
    return function.apply(features, kernel, pairs)  # type: ignore[no-untyped-call]


def pool(features: Tensor, pairs: KernelMap, mode: str) -> Tensor:
    """`mode` is "max", "mean" or "sum"."""
    groups = pairs.target.groups
    return embedding_bag(pairs.source.rows[groups.order], features, groups.starts, mode=mode)
