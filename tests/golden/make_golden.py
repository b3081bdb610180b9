"""Write golden vectors from MinkowskiEngine 0.5.4 (CPU) as safetensors files.

Usage: OMP_NUM_THREADS=1 python make_golden.py KITTI_SCAN.bin OUT_DIR

Every sparse tensor is stored as `<name>.coords` (int32 [N, 4]: batch, x, y, z),
`<name>.feats` (float32 [N, C]) and `<name>.stride` (int32 [3]). Computed tensors
are sorted by coordinate, because ME's own row order follows its hash table.
OUT_DIR/README.md is written too, so it cannot drift from the files.
"""

import json
import sys
from pathlib import Path

import MinkowskiEngine as ME
import numpy as np
import torch
from safetensors.torch import save
from torch import nn

VOXEL_SIZE = 0.05
C_IN, C_OUT = 5, 7  # Unequal and odd, so a transposed weight or a SIMD tail shows.
Mode = ME.SparseTensorQuantizationMode


# --- MinkUNet (Tang et al., "Searching Efficient 3D Architectures with SPVConv") ---


def conv_bn(c_in, c_out, kernel_size, stride=1, transposed=False):
    conv = ME.MinkowskiConvolutionTranspose if transposed else ME.MinkowskiConvolution
    return [conv(c_in, c_out, kernel_size, stride, dimension=3), ME.MinkowskiBatchNorm(c_out)]


class Resample(nn.Module):
    def __init__(self, c_in, c_out, transposed=False):
        super().__init__()
        self.net = nn.Sequential(*conv_bn(c_in, c_out, 2, 2, transposed), ME.MinkowskiReLU(True))

    def forward(self, x):
        return self.net(x)


class Residual(nn.Module):
    def __init__(self, c_in, c_out):
        super().__init__()
        self.net = nn.Sequential(
            *conv_bn(c_in, c_out, 3), ME.MinkowskiReLU(True), *conv_bn(c_out, c_out, 3)
        )
        self.downsample = nn.Sequential(*([] if c_in == c_out else conv_bn(c_in, c_out, 1)))
        self.relu = ME.MinkowskiReLU(True)

    def forward(self, x):
        return self.relu(self.net(x) + self.downsample(x))


class MinkUNet(nn.Module):
    def __init__(self, cr, in_channels=4, classes=19):
        super().__init__()
        cs = [int(cr * c) for c in (32, 32, 64, 128, 256, 256, 128, 96, 96)]
        self.stem = nn.Sequential(
            *conv_bn(in_channels, cs[0], 3),
            ME.MinkowskiReLU(True),
            *conv_bn(cs[0], cs[0], 3),
            ME.MinkowskiReLU(True),
        )
        for i in range(1, 5):
            a, b = cs[i - 1], cs[i]
            stage = nn.Sequential(Resample(a, a), Residual(a, b), Residual(b, b))
            self.add_module(f"stage{i}", stage)
        for i in range(1, 5):
            a, b, skip = cs[3 + i], cs[4 + i], cs[4 - i]
            blocks = nn.Sequential(Residual(b + skip, b), Residual(b, b))
            self.add_module(f"up{i}", nn.ModuleList([Resample(a, b, transposed=True), blocks]))
        self.classifier = nn.Sequential(nn.Linear(cs[8], classes))

    def forward(self, x, trace=None):
        """Return per-voxel logits; `trace`, a dict, receives every stage's output."""
        trace = {} if trace is None else trace
        x = trace["stem"] = self.stem(x)
        skips = []
        for i in range(1, 5):
            skips.append(x)
            x = trace[f"stage{i}"] = getattr(self, f"stage{i}")(x)
        for i in range(1, 5):
            up, blocks = getattr(self, f"up{i}")
            x = trace[f"up{i}"] = blocks(ME.cat(up(x), skips.pop()))
        return ME.SparseTensor(
            self.classifier(x.F),
            coordinate_map_key=x.coordinate_map_key,
            coordinate_manager=x.coordinate_manager,
        )


def seeded_minkunet(cr, calibration):
    """Random weights, with BatchNorm statistics of `calibration` so activations stay O(1)."""
    torch.manual_seed(0)
    model = MinkUNet(cr)
    with torch.no_grad():
        for bn in model.modules():
            if isinstance(bn, nn.BatchNorm1d):
                bn.momentum = 1.0
                bn.weight.uniform_(0.5, 1.5)
                bn.bias.uniform_(-0.3, 0.3)
        model.train()(calibration)
    return model.eval()


def read_scan(path):
    return torch.from_numpy(np.fromfile(path, dtype="<f4").reshape(-1, 4))


def scan_field(points):
    coords = torch.cat([torch.zeros(len(points), 1), points[:, :3] / VOXEL_SIZE], 1)
    return ME.TensorField(points, coords, quantization_mode=Mode.UNWEIGHTED_AVERAGE)


# --- Inputs and serialisation ---


def random_sparse(n=400, half=6, stride=1, channels=C_IN, manager=None):
    """`n` distinct cells, in random order, of two batch items spanning [-half, half)."""
    side = 2 * half
    cells = np.unravel_index(torch.randperm(2 * side**3)[:n].numpy(), (2, side, side, side))
    coords = torch.from_numpy(np.stack(cells, 1)).int()
    coords[:, 1:] = (coords[:, 1:] - half) * stride
    feats = torch.randn(n, channels)
    return ME.SparseTensor(feats, coords, tensor_stride=stride, coordinate_manager=manager)


def pack(name, x, sort=True):
    order = np.lexsort(x.C.numpy().T[::-1]) if sort else np.arange(len(x))
    return {
        f"{name}.coords": x.C[order],
        f"{name}.feats": x.F[order],
        f"{name}.stride": torch.tensor(x.tensor_stride, dtype=torch.int32),
    }


def layer(kind, bias=False, channels=(C_IN, C_OUT), **params):
    conv = kind(*channels, bias=bias, dimension=3, **params)
    for p in conv.parameters():
        p.uniform_(-0.5, 0.5)
    return conv


def unary(op, x):
    return {**pack("in", x, sort=False), **op.state_dict(), **pack("out", op(x))}


# --- Cases: each returns the tensors of one file ---


def quantize(mode):
    coords = torch.cat([torch.randint(2, (1500, 1)), torch.rand(1500, 3) * 8 - 4], 1)
    coords[:4, 1:] = torch.tensor([[-1, 0, 1], [-1e-6, 1e-6, -0.0], [-0.5, 0.5, -2], [-4, 3, -3]])
    feats = torch.randn(len(coords), C_IN)
    if mode == Mode.MAX_POOL:  # ME starts this maximum from 0, which is wrong for negative values.
        feats = feats.abs()
    field = ME.TensorField(feats, coords, quantization_mode=mode)
    out = field.sparse()
    if mode == Mode.UNWEIGHTED_AVERAGE:
        sliced = out.slice(field).F
    else:  # ME's slice() refuses these modes; use the same point-to-voxel map directly.
        sliced = out.F[field.inverse_mapping(out.coordinate_map_key).long()]
    return {"field.coords": coords, "field.feats": feats, **pack("out", out), "slice.feats": sliced}


def conv(in_stride=1, **params):
    return unary(layer(ME.MinkowskiConvolution, **params), random_sparse(stride=in_stride))


def generative(**params):
    op = layer(ME.MinkowskiGenerativeConvolutionTranspose, **params)
    return unary(op, random_sparse(n=100, half=3, stride=2))


def pool(kind, **params):
    return unary(kind(dimension=3, **params), random_sparse())


def onto_cached(up):
    fine = random_sparse()
    coarse = ME.MinkowskiSumPooling(2, 2, dimension=3)(fine)
    return {
        "target.coords": fine.C,
        **pack("in", coarse),
        **up.state_dict(),
        **pack("out", up(coarse)),
    }


def union(count):
    first = random_sparse(n=150, half=3)
    rest = [
        random_sparse(n=150, half=3, manager=first.coordinate_manager) for _ in range(count - 1)
    ]
    tensors = pack("out", ME.MinkowskiUnion()(first, *rest))
    for i, x in enumerate([first, *rest]):
        tensors.update(pack(f"in{i}", x, sort=False))
    return tensors


def prune():
    x = random_sparse()
    keep = torch.rand(len(x)) < 0.5
    out = ME.MinkowskiPruning()(x, keep)
    return {**pack("in", x, sort=False), "keep": keep.to(torch.uint8), **pack("out", out)}


def minkunet(scan):
    # The 5,000 points nearest a spot ahead and to the right of the car.
    distance = (scan[:, :2] - torch.tensor([8.0, -3.0])).norm(dim=1)
    points = scan[distance.argsort(stable=True)[:5000].sort().values]
    model = seeded_minkunet(0.125, scan_field(points).sparse())
    field, trace = scan_field(points), {}
    x = field.sparse()
    out = model(x, trace)
    tensors = {"points": points, **pack("in", x), **pack("out", out), **model.state_dict()}
    tensors["slice.feats"] = out.slice(field).F
    for name, y in trace.items():
        tensors.update(pack(f"trace.{name}", y))
    return tensors


def cases(scan):
    """Yield (file stem, description, parameters, function returning the tensors)."""
    for name, mode in [
        ("avg", Mode.UNWEIGHTED_AVERAGE),
        ("sum", Mode.UNWEIGHTED_SUM),
        ("max", Mode.MAX_POOL),
    ]:
        yield (
            f"quantize_{name}",
            f"TensorField.sparse() with {mode.name}, then back to points",
            {},
            lambda: quantize(mode),
        )
    for name, p in {
        "k1": dict(kernel_size=1, bias=True),
        "k3s1": dict(kernel_size=3, bias=True),
        "k5s1": dict(kernel_size=5),
        "k2s1": dict(kernel_size=2),
        "k2s2": dict(kernel_size=2, stride=2),
        "k3s2": dict(kernel_size=3, stride=2),
        "k4s2": dict(kernel_size=4, stride=2),
        "k3s1_d2": dict(kernel_size=3, dilation=2),
        "k3s1_ts2": dict(kernel_size=3, in_stride=2),
        "k2s2_ts2": dict(kernel_size=2, stride=2, in_stride=2),
        "k112s112": dict(kernel_size=[1, 1, 2], stride=[1, 1, 2]),
        "k315s1": dict(kernel_size=[3, 1, 5]),
    }.items():
        yield f"conv_{name}", "MinkowskiConvolution", p, lambda: conv(**p)
    for k in (2, 3):
        p = dict(kernel_size=k, stride=2)
        yield (
            f"convtr_k{k}s2",
            "MinkowskiConvolutionTranspose onto the cached map",
            p,
            lambda: onto_cached(layer(ME.MinkowskiConvolutionTranspose, **p)),
        )
        yield (
            f"convgen_k{k}s2",
            "MinkowskiGenerativeConvolutionTranspose",
            p,
            lambda: generative(**p),
        )
        for name in ("Max", "Avg", "Sum"):
            kind = getattr(ME, f"Minkowski{name}Pooling")
            yield f"pool_{name.lower()}_k{k}s2", kind.__name__, p, lambda: pool(kind, **p)
        yield (
            f"pooltr_k{k}s2",
            "MinkowskiPoolingTranspose onto the cached map",
            p,
            lambda: onto_cached(ME.MinkowskiPoolingTranspose(dimension=3, **p)),
        )
    for name in ("Max", "Avg", "Sum"):
        kind = getattr(ME, f"MinkowskiGlobal{name}Pooling")
        yield (
            f"global_{name.lower()}",
            f"{kind.__name__}, batch of 2",
            {},
            lambda: unary(kind(), random_sparse()),
        )
    for count in (2, 3):
        yield f"union_{count}", f"MinkowskiUnion of {count} tensors", {}, lambda: union(count)
    yield "prune", "MinkowskiPruning", {}, prune
    yield (
        "minkunet_cr0125",
        "MinkUNet in eval mode on a 5,000-point KITTI crop",
        dict(cr=0.125, voxel_size=VOXEL_SIZE, bn_eps=1e-5),
        lambda: minkunet(scan),
    )


README = """\
# Golden vectors from MinkowskiEngine {me} (CPU, torch {torch})

Each safetensors file in this folder holds the inputs of one operation, and the results that MinkowskiEngine (ME) computed for it.
`cargo test --test golden` runs the same operations in sparseg, and compares the results.

`make_golden.py` writes the files and this page, so make any change in that script.

## What a file holds

The metadata has two keys: `op` names the operation, and `params` gives its parameters as JSON.

A sparse tensor `X` with N rows and C channels is stored as three arrays:

| Array | Type and shape | Meaning |
| --- | --- | --- |
| `X.coords` | int32 [N, 4] | The batch index, x, y and z of each row. x, y and z count cells of stride 1, so they are multiples of `X.stride`. |
| `X.feats` | float32 [N, C] | The features, in the same row order |
| `X.stride` | int32 [3] | The tensor stride. It is 0 after global pooling. |

The files use these names:

| Name | Meaning |
| --- | --- |
| `in`, `in0`, `in1`, `in2` | The input tensors. A random input has its rows in random order, two batch items, and both positive and negative values. |
| `out`, `trace.*` | ME's final result, and its results inside the MinkUNet. They are **sorted by (batch, x, y, z)**, because ME does not define a row order. |
| `kernel` | The weights for K offsets, as float32 [K, C_in, C_out]. For kernel size 1 and stride 1, the shape is [C_in, C_out]. |
| `bias` | The bias, as float32 [1, C_out] |
| `target.coords` | The existing map of stride 1 that a transposed layer writes onto |
| `field.coords`, `field.feats` | Points with continuous coordinates, and their features, as float32. A point's voxel is floor(coordinate). |
| `slice.feats` | The row of `out` for each point, in the order of the points. ME's `slice()` refuses the sum and max reductions, so those two files use ME's inverse mapping. |
| `keep` | The pruning mask, with one uint8 for each row of `in` |
| `points` | The MinkUNet's scan, as float32 [5000, 4]: x, y and z in metres, and the remission (intensity). These four values are also the input features. |
| `stem.*`, `stageN.*`, `upN.*`, `classifier.*` | The MinkUNet's state dict, with ME's names: `.kernel`, `.bn.weight`, `.bn.bias`, `.bn.running_mean`, `.bn.running_var` and `.bn.num_batches_tracked` (int64). `classifier.0.weight` has the shape [19, C]. |

## ME's conventions

- In a kernel of size (kx, ky, kz), position (ix, iy, iz) has the index `k = ix + kx * (iy + ky * iz)`.
- Along each axis, position `i` has the offset `i - size // 2` if the size is odd, and `i` if it is even. The offset is then multiplied
  by the dilation, and by the stride of the finer of the two tensors.
- A convolution computes `out[u] = sum_k in[u + offset_k] @ kernel[k]`.
- A transposed convolution computes `out[v + offset_k] += in[v] @ kernel[k]`.
- With output stride `s`, the output coordinates are `unique(floor(c / s) * s)` of the input coordinates `c`, for any kernel size.
- Average pooling divides by the number of inputs that are present. Transposed pooling sums its inputs, and does not divide.
- When ME quantises by maximum on a CPU, it wrongly returns 0 for a negative maximum. `quantize_max` therefore has no negative features.

## The MinkUNet file

The network's weights are random, not trained. `in` is the mean of `points` in each voxel. A point's voxel is `floor(xyz / 0.05)`, with
the division in float32. The decoder puts the skip's channels after the upsampled channels. `out` holds the logits.

`points`, `in` and the results computed from them derive from KITTI, whose licence is CC BY-NC-SA 3.0. All other files are synthetic.

## The files

| file | operation | parameters | tensors |
| --- | --- | --- | --- |
"""


def main(scan_path, out_dir):
    out_dir = Path(out_dir)
    out_dir.mkdir(exist_ok=True)
    readme = README.format(me=ME.__version__, torch=torch.__version__)
    for name, op, params, make in cases(read_scan(scan_path)):
        torch.manual_seed(0)
        with torch.no_grad():
            tensors = {k: v.detach().contiguous().clone() for k, v in make().items()}
        metadata = {"op": op, "params": json.dumps(params)}
        (out_dir / f"{name}.safetensors").write_bytes(save(tensors, metadata))
        listed = {
            k: v
            for k, v in tensors.items()
            if not k.startswith(("stem", "stage", "up", "classifier"))
        }
        shapes = ", ".join(
            f"{k} {list(v.shape)}" for k, v in listed.items() if not k.endswith(".stride")
        )
        readme += f"| `{name}` | {op} | `{json.dumps(params)}` | {shapes} |\n"
    (out_dir / "README.md").write_text(readme)


if __name__ == "__main__":
    main(*sys.argv[1:])
