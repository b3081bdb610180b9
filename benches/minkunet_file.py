"""Writes a MinkUNet18 with random weights, for timing. It needs only the standard library."""

import argparse
import json
import math
import random
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

VOXEL_SIZE, SENSOR_HEIGHT, CLASSES, BLOCKS = 0.05, 1.73, 19, 2
STEM, ENCODER, DECODER = 32, (32, 64, 128, 256), (256, 128, 96, 96)
FEATURES = ("x", "y", "z", "intensity")


def widths(factor: float) -> tuple[list[int], list[int]]:
    """Returns the number of channels at each level of the encoder, and of the decoder."""
    down = [round(factor * width) for width in (STEM, *ENCODER)]
    return down, [down[-1], *(round(factor * width) for width in DECODER)]


def metadata(factor: float) -> dict[str, str]:
    def stage(entry: int, width: int) -> dict[str, int]:
        return {"entry_width": entry, "width": width, "blocks": BLOCKS, "convs_per_block": 2}

    down, up = widths(factor)
    description = {
        "architecture": {
            "stem": [down[0]] * 2,
            "stem_kernel_size": 3,
            "encoder": list(map(stage, down, down[1:])),
            "decoder": list(map(stage, up[1:], up[1:])),
            "downsampling": "convolution",
            "skips": "concatenation",
            "norm_epsilon": 0,
        },
        "input": {
            "voxel_size": VOXEL_SIZE,
            "rounding": "floor",
            "origin": "minimum",
            "reduction": "average",
            "features": [{"source": source, "scale": 1} for source in FEATURES],
            "sensor_height": SENSOR_HEIGHT,
            "intensity_max": 1,
        },
        "classes": [{"name": str(i), "id": i, "color": [0, 0, 0]} for i in range(CLASSES)],
    }
    about = {"sparseg_format": "1", "origin": "Random weights", "licence": "Apache-2.0"}
    return about | {key: json.dumps(value) for key, value in description.items()}


def kernels() -> Iterator[tuple[str, list[int]]]:
    """Yields each layer's name and kernel shape: [offsets, inputs, outputs]."""

    def blocks(stage: str, inputs: int, width: int) -> Iterator[tuple[str, list[int]]]:
        if inputs != width:
            yield f"{stage}.blocks.0.shortcut", [1, inputs, width]
        for n in range(2 * BLOCKS):
            yield f"{stage}.blocks.{n // 2}.convs.{n % 2}", [27, width if n else inputs, width]

    down, up = widths(1)
    yield from [("stem.0", [27, len(FEATURES), STEM]), ("stem.1", [27, STEM, STEM])]
    for n in range(len(ENCODER)):
        yield f"encoder.{n}.down", [8, down[n], down[n]]
        yield from blocks(f"encoder.{n}", down[n], down[n + 1])
        yield f"decoder.{n}.up", [8, up[n], up[n + 1]]
        yield from blocks(f"decoder.{n}", up[n + 1] + down[-2 - n], up[n + 1])
    yield "classifier", [1, up[-1], CLASSES]


def tensors() -> Iterator[tuple[str, list[int], list[float]]]:
    """Yields each tensor's name, its shape, and values that are repeated to fill it."""
    draw = random.Random(0).gauss
    for layer, shape in kernels():
        yield f"{layer}.kernel", shape, [draw(0, (shape[0] * shape[1]) ** -0.5) for _ in range(997)]
        norm = {"norm.weight": 1, "norm.bias": 0, "norm.running_mean": 0, "norm.running_var": 1}
        for part, value in ({"bias": 0} if layer == "classifier" else norm).items():
            yield f"{layer}.{part}", shape[2:], [value]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    header: dict[str, Any] = {"__metadata__": metadata(1)}
    data = bytearray()
    for name, shape, values in tensors():
        count, start = math.prod(shape), len(data)
        data += (struct.pack(f"<{len(values)}e", *values) * (count // len(values) + 1))[: 2 * count]
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    parser.parse_args().output.write_bytes(struct.pack("<Q", len(text)) + text + data)


if __name__ == "__main__":
    main()
