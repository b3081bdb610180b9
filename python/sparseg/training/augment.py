"""Data augmentation, which keeps the model from overfitting to one sensor or place."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.dataset import Scan, rotation
from sparseg.training.rings import elevations

Floats = NDArray[np.float32]
THINNEST = 4  # A thinned sample keeps at least one ring in this many.
FEWEST_RINGS = 14  # A thinned sample keeps at least about this many rings.

# Standard deviations of the error in tilt (radians) and in height (metres). The height error is
# never much smaller than a kerb, so that the network must recognise a sidewalk by its step and not
# by its absolute height.
MOUNT_ERRORS = [(0.005, 0.08), (0.018, 0.1), (0.04, 0.13)]

# Ways in which other lidars and drivers report intensity. Each function takes the intensities, the
# ranges and a random generator.
WRONG_INTENSITIES: dict[str, Callable[[Floats, Floats, Generator], NDArray[np.floating]]] = {
    "dimmer": lambda value, _, rng: value * np.exp(rng.uniform(-5, -0.5)),
    "brighter": lambda value, _, rng: value * rng.uniform(1.5, 5),
    "another curve": lambda value, _, rng: value ** rng.choice([0.3, 0.5, 2, 3]),
    "falls with range": lambda value, ranges, rng: value * (rng.uniform(3, 12) / ranges) ** 2,
    "range alone": lambda _, ranges, rng: np.exp(-rng.uniform(0.002, 0.05) * ranges),
    "noise": lambda value, _, rng: rng.random(len(value)) * rng.uniform(0.2, 1),
    "constant": lambda value, _, rng: np.full(len(value), rng.uniform(-0.2, 1.2)),
}


def spoil_intensity(points: Floats, kind: str, rng: Generator) -> None:
    ranges = np.linalg.norm(points[:, :3], axis=1)
    points[:, 3] = WRONG_INTENSITIES[kind](np.maximum(points[:, 3], 0), ranges, rng).clip(0, 1)


def vary_intensity(scan: Scan, rng: Generator) -> None:
    """Removes, distorts or rescales the scan's intensity at random, in place."""
    draw = rng.random()
    if draw < 0.28:
        scan.points[:, 3] = np.nan
    elif draw < 0.5:
        spoil_intensity(scan.points, rng.choice(list(WRONG_INTENSITIES)), rng)
    else:
        # Each class gets its own gain too, because a small data set shows few paints and pavements.
        gains = rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, scan.labels.max(initial=0) + 2)
        scan.points[:, 3] *= gains[scan.labels + 1]


def drop_rings(scan: Scan, rng: Generator) -> Scan:
    every = min(rng.choice([2, 3, THINNEST, THINNEST]), np.ptp(scan.rings) // FEWEST_RINGS)
    if every < 2:
        return scan
    return scan.select(scan.rings % every == rng.choice(scan.rings) % every)


def mix_by_elevation(first: Scan, second: Scan, rng: Generator) -> Scan:
    """Takes bands of elevation alternately from two scans, as in LaserMix (Kong et al., 2023)."""
    width, shift = np.radians(rng.uniform(4, 9)), rng.uniform(0, 2)
    odd = [(elevations(scan.points) / width + shift) % 2 >= 1 for scan in (first, second)]
    mixed = Scan.join([first.select(odd[0]), second.select(~odd[1])])
    return mixed if len(mixed) else first


def miscalibrate(scan: Scan, rng: Generator) -> None:
    """Gives each ring an error in range, azimuth and elevation, in place.

    Real lidars have such errors: an HDL-64E's ranges are about 2 cm off.
    """
    spreads = rng.uniform(0, [0.025, 0.0025, 0.0006])
    errors = rng.normal(0, spreads, (scan.rings.max() + 1, 3)).astype(np.float32)
    longer, turn, lift = errors[scan.rings].T
    x, y, z = scan.points[:, :3].T
    ranges = np.sqrt(x * x + y * y + z * z)
    moved = np.stack([x - turn * y, y + turn * x, z + lift * ranges]) * (1 + longer / ranges)
    scan.points[:, :3] = moved.T


def remount(points: Floats, height: float, model_height: float, rng: Generator) -> None:
    """Moves points into the model's frame, in place, with a random change of mount.

    The points are turned, flipped, scaled about the ground, tilted and shifted. `height` is the
    height of the scan's sensor, and `model_height` is the height that the model expects.
    """
    tilt_spread, height_spread = rng.choice(MOUNT_ERRORS, p=[0.58, 0.34, 0.08])
    tilt = rotation(0, rng.normal(0, tilt_spread)) @ rotation(1, rng.normal(0, tilt_spread))
    shape = tilt @ rotation(2, rng.uniform(0, 2 * np.pi)) * rng.uniform(0.92, 1.08)
    shape *= rng.uniform(0.95, 1.05, 3) * [1, rng.choice([-1, 1]), 1]
    shift = rng.normal([0, 0, -model_height], [0.5, 0.5, height_spread]).astype(np.float32)
    noise = rng.standard_normal((len(points), 3), np.float32) * rng.uniform(0, 0.008)
    points[:, 2] += height
    points[:, :3] = points[:, :3] @ shape.T + shift + noise
