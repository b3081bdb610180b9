"""Changes to a sample that keep the model from fitting one sensor or place."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.dataset import Scan, rotation
from sparseg.training.rings import elevations

Floats = NDArray[np.float32]
THINNEST = 4  # A thinned sample keeps at least one ring in this many,
FEWEST_RINGS = 14  # and about this many rings.

# The spreads of tilt and height, in radians and metres. The height is never known to better than
# a kerb's, so that the network tells a sidewalk by its step and not by its level.
MOUNT_ERRORS = [(0.005, 0.08), (0.018, 0.1), (0.04, 0.13)]

# What other lidars and drivers make of an intensity, given it and the range.
WRONG_INTENSITIES: dict[str, Callable[[Floats, Floats, Generator], NDArray[np.floating]]] = {
    "dimmer": lambda value, _, rng: value * np.exp(rng.uniform(-5, -0.5)),
    "brighter": lambda value, _, rng: value * rng.uniform(1.5, 5),
    "another curve": lambda value, _, rng: value ** rng.choice([0.3, 0.5, 2, 3]),
    "falls with range": lambda value, far, rng: value * (rng.uniform(3, 12) / far) ** 2,
    "range alone": lambda _, far, rng: np.exp(-rng.uniform(0.002, 0.05) * far),
    "noise": lambda value, _, rng: rng.random(len(value)) * rng.uniform(0.2, 1),
    "constant": lambda value, _, rng: np.full(len(value), rng.uniform(-0.2, 1.2)),
}


def spoil_intensity(points: Floats, kind: str, rng: Generator) -> None:
    ranges = np.linalg.norm(points[:, :3], axis=1)
    points[:, 3] = WRONG_INTENSITIES[kind](np.maximum(points[:, 3], 0), ranges, rng).clip(0, 1)


def vary_intensity(scan: Scan, rng: Generator) -> None:
    draw = rng.random()
    if draw < 0.28:
        scan.points[:, 3] = np.nan
    elif draw < 0.5:
        spoil_intensity(scan.points, rng.choice(list(WRONG_INTENSITIES)), rng)
    else:
        # A gain for each class as well: a few places show only a few paints and pavements.
        gains = rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, scan.labels.max(initial=0) + 2)
        scan.points[:, 3] *= gains[scan.labels + 1]


def drop_rings(scan: Scan, rng: Generator) -> Scan:
    every = min(rng.choice([2, 3, THINNEST, THINNEST]), np.ptp(scan.rings) // FEWEST_RINGS)
    if every < 2:
        return scan
    return scan.select(scan.rings % every == rng.choice(scan.rings) % every)


def mix_by_elevation(first: Scan, second: Scan, rng: Generator) -> Scan:
    """Bands of the two in turn, as in LaserMix (Kong et al., 2023)."""
    width, shift = np.radians(rng.uniform(4, 9)), rng.uniform(0, 2)
    odd = [(elevations(scan.points) / width + shift) % 2 >= 1 for scan in (first, second)]
    mixed = Scan.join([first.select(odd[0]), second.select(~odd[1])])
    return mixed if len(mixed) else first


def miscalibrate(scan: Scan, rng: Generator) -> None:
    """Each ring gets an error in range, azimuth and elevation. An HDL-64E's ranges are 2 cm off."""
    spreads = rng.uniform(0, [0.025, 0.0025, 0.0006])
    errors = rng.normal(0, spreads, (scan.rings.max() + 1, 3)).astype(np.float32)
    longer, turn, lift = errors[scan.rings].T
    x, y, z = scan.points[:, :3].T
    ranges = np.sqrt(x * x + y * y + z * z)
    moved = np.stack([x - turn * y, y + turn * x, z + lift * ranges]) * (1 + longer / ranges)
    scan.points[:, :3] = moved.T


def remount(points: Floats, height: float, model_height: float, rng: Generator) -> None:
    """Turns, flips, scales about the ground, tilts and shifts, into the model's frame."""
    tilt_spread, height_spread = rng.choice(MOUNT_ERRORS, p=[0.58, 0.34, 0.08])
    tilt = rotation(0, rng.normal(0, tilt_spread)) @ rotation(1, rng.normal(0, tilt_spread))
    shape = tilt @ rotation(2, rng.uniform(0, 2 * np.pi)) * rng.uniform(0.92, 1.08)
    shape *= rng.uniform(0.95, 1.05, 3) * [1, rng.choice([-1, 1]), 1]
    shift = rng.normal([0, 0, -model_height], [0.5, 0.5, height_spread]).astype(np.float32)
    noise = rng.standard_normal((len(points), 3), np.float32) * rng.uniform(0, 0.008)
    points[:, 2] += height
    points[:, :3] = points[:, :3] @ shape.T + shift + noise
