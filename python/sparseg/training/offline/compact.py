"""Compresses scans and meshes. Restoring them needs only NumPy."""

import io
import lzma
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

STEP_M = 0.004  # Coordinates are rounded to this step, which is less than any lidar's range noise.
NO_INTENSITY = 255


def _compressed(*tables: NDArray[np.integer]) -> bytes:
    """Compresses the small differences between neighbouring rows, one byte plane at a time."""
    file = io.BytesIO()
    for table in tables:
        differences = np.diff(table, axis=0, prepend=0).astype(np.int64)
        # Zigzag coding keeps the high bytes of a small negative number zero.
        codes = ((differences << 1) ^ (differences >> 63)).astype("<u8")
        np.save(file, np.ascontiguousarray(codes[..., None].view(np.uint8).transpose(1, 2, 0)))
    return lzma.compress(file.getvalue(), preset=2)


def _tables(data: bytes, count: int) -> list[NDArray[np.int64]]:
    file, tables = io.BytesIO(lzma.decompress(data)), []
    for _ in range(count):
        codes = np.ascontiguousarray(np.load(file).transpose(2, 0, 1)).view("<i8")[..., 0]
        tables.append(((codes >> 1) ^ -(codes & 1)).cumsum(axis=0))
    return tables


def compress_scan(points: NDArray[np.float32], labels: NDArray[np.int64]) -> bytes:
    """`labels` are in the format of a .label file, with the instance in the high 16 bits."""
    levels = np.nan_to_num(points[:, 3] * (NO_INTENSITY - 1), nan=NO_INTENSITY)
    return _compressed(np.c_[points[:, :3] / STEP_M, levels, labels].round().astype(np.int64))


def restore_scan(data: bytes, scan: Path, labels: Path) -> None:
    (table,) = _tables(data, 1)
    intensity = np.where(table[:, 3] == NO_INTENSITY, np.nan, table[:, 3] / (NO_INTENSITY - 1))
    for path in (scan, labels):
        path.parent.mkdir(parents=True, exist_ok=True)
    np.c_[table[:, :3] * STEP_M, intensity].astype("<f4").tofile(scan)
    table[:, 4].astype("<u4").tofile(labels)


def compress_mesh(vertices: NDArray[np.floating], faces: NDArray[np.integer]) -> bytes:
    return _compressed((vertices / STEP_M).round().astype(np.int64), faces)


def restore_mesh(data: bytes) -> tuple[NDArray[np.floating], NDArray[np.int64]]:
    vertices, faces = _tables(data, 2)
    return vertices * STEP_M, faces
