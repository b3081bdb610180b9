"""C kernels that make a step on one CPU core about twice as fast. `load` turns them on."""

import ctypes
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# These must match kernels.c.
TILE, INPUTS_AT_ONCE = 16, 4

library: Any = None


def load() -> None:
    global library
    with tempfile.TemporaryDirectory() as folder:
        source, compiled = Path(__file__).with_name("kernels.c"), Path(folder, "kernels.so")
        command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", compiled, "-lm"]
        try:
            subprocess.run(list(map(str, command)), check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise ValueError(
                f"`cc` could not compile the training kernels ({error}); install GCC or Clang"
            ) from error
        library = ctypes.CDLL(str(compiled))
    library.match_keys.restype = ctypes.c_int64


def takes(tensor: Tensor) -> bool:
    """Whether the C kernels are loaded and support this tensor."""
    return library is not None and tensor.is_cpu and tensor.dtype in (torch.float32, torch.int64)


def _call(function: Any, *arguments: Any) -> Any:
    def in_c(value: Any) -> Any:
        if isinstance(value, Tensor):
            assert value.is_contiguous()
            return ctypes.c_void_p(value.data_ptr())
        if isinstance(value, int):
            return ctypes.c_int64(value)
        return ctypes.c_float(value) if isinstance(value, float) else value

    return function(*map(in_c, arguments))


def match_keys(keys: Tensor, shift: int) -> tuple[Tensor, Tensor]:
    """Returns the rows `sources` and `targets` where keys[sources] == keys[targets] + shift."""
    sources, targets = torch.empty_like(keys), torch.empty_like(keys)
    count = _call(library.match_keys, keys, len(keys), shift, sources, targets)
    return sources[:count], targets[:count]


def _map(pairs: Any) -> tuple[Tensor, Tensor, Tensor, int, int]:
    bounds = torch.tensor([0, *pairs.pairs_per_offset]).cumsum(0)
    return pairs.source.rows, pairs.target.rows, bounds, len(bounds) - 1, pairs.target.count


def _padded(tensor: Tensor, multiple: int) -> Tensor:
    missing = -tensor.shape[-1] % multiple
    return (pad(tensor, (0, missing)) if missing else tensor).contiguous()


def _convolve(features: Tensor, kernel: Tensor, pairs: Any) -> Tensor:
    padded = _padded(kernel, TILE)
    output = features.new_empty(pairs.target.count, padded.shape[2])
    _call(library.convolve, *_map(pairs), features, padded, output, *padded.shape[1:])
    return output[:, : kernel.shape[2]].contiguous()


class Convolution(torch.autograd.Function):
    """Sparse convolution in C. Its arguments are the features, the kernel and a `KernelMap`."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, pairs: Any) -> Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.pairs = pairs
        return _convolve(features.contiguous(), kernel, pairs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (features, kernel), grad, pairs = ctx.saved_tensors, grads[0].contiguous(), ctx.pairs
        factors = _padded(features, INPUTS_AT_ONCE), _padded(grad, TILE)
        widths = [factor.shape[1] for factor in factors]
        kernel_grad = kernel.new_empty(len(kernel), *widths)
        _call(library.kernel_gradient, *_map(pairs), *factors, kernel_grad, *widths)
        wanted = ctx.needs_input_grad[0]
        features_grad = _convolve(grad, kernel.mT, pairs.transposed()) if wanted else None
        return features_grad, kernel_grad[:, : kernel.shape[1], : kernel.shape[2]], None


class _Normalization(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        x, residual, weight, bias, mean, variance, epsilon, floor = inputs
        y, ctx.constants = torch.empty_like(x), (*x.shape, epsilon, floor)
        _call(library.normalize, x, residual, weight, bias, y, mean, variance, *ctx.constants)
        ctx.save_for_backward(x, y, weight, mean, variance)
        return y

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, y, weight, mean, variance = ctx.saved_tensors
        passed, x_grad, weight_grad, bias_grad = outputs = [
            torch.empty_like(like) for like in (x, x, weight, weight)
        ]
        inputs = x, y, grads[0].contiguous(), weight, mean, variance
        _call(library.normalize_gradient, *inputs, *outputs, *ctx.constants)
        residual_grad = passed if ctx.needs_input_grad[1] else None
        return x_grad, residual_grad, weight_grad, bias_grad, None, None, None, None


def normalize(x: Tensor, norm: nn.BatchNorm1d, residual: Tensor | None, relu: bool) -> Tensor:
    """Applies `norm` in training mode, then adds the residual, and then applies any ReLU."""
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
    mean, variance = x.new_empty(x.shape[1]), x.new_empty(x.shape[1])
    floor = 0.0 if relu else -math.inf
    y = _Normalization.apply(  # type: ignore[no-untyped-call]
        x.contiguous(), residual, norm.weight, norm.bias, mean, variance, norm.eps, floor
    )
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * len(x) / max(len(x) - 1, 1), norm.momentum)
    return y
