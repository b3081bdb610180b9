"""Simulated lidars: their ray patterns, their mounts and their errors."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.simulator.dice import Dice, Floats

Angles = NDArray[np.float64]


@dataclass
class Pattern:
    """The direction of each ray in degrees, and its ring."""

    azimuths: Angles
    elevations: Angles
    rings: NDArray[np.int64]


@dataclass
class Sensor:
    pattern: Pattern
    height: float
    roll: float = 0.0
    pitch: float = 0.0
    range_noise: float = 0.012
    ring_bias: float = 0.005  # The standard deviation of the rings' range errors, in metres.
    dropout: float = 0.01
    reach: float = 70.0  # The range in metres at which half of the returns from asphalt are lost.
    mixed_returns: float = 0.0  # The share of rays at an edge that end between two surfaces.

    def rays(self) -> Floats:
        """Returns the rays' directions in a level frame, as [3, count]."""
        around, up = np.radians([self.pattern.azimuths, self.pattern.elevations]).astype("f4")
        x, y, z = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        y, z = cos * y - sin * z, sin * y + cos * z
        cos, sin = math.cos(self.pitch), math.sin(self.pitch)
        return np.stack([cos * x + sin * z, y, cos * z - sin * x])


def spinning(elevations: Angles, columns: int, rng: Generator) -> Pattern:
    """Returns a spinning lidar's rays, ring after ring from the top.

    Each laser fires at a different moment, so the rings are staggered in azimuth.
    """
    rings = np.repeat(np.arange(len(elevations)), columns)
    steps = np.tile(np.arange(columns), len(elevations)) + rng.random(len(elevations))[rings]
    return Pattern(steps * 360 / columns, np.sort(elevations)[::-1][rings], rings)


def two_blocks() -> Angles:
    """Returns the elevations of an HDL-64E's beams, in degrees."""
    return np.concatenate([np.linspace(2, -8.3, 32), np.linspace(-8.8, -24.3, 32)])


def dense_at_horizon(beams: int, low: float, high: float, spacing: float) -> Angles:
    """Returns elevations. Most are `spacing` degrees apart at the horizon; the rest fan out."""
    middle = (np.arange(beams * 5 // 8) - beams * 0.42) * spacing
    below = (beams - len(middle)) * 3 // 5
    down = middle[0] - np.geomspace(2 * spacing, middle[0] - low, below)
    up = middle[-1] + np.geomspace(2 * spacing, high - middle[-1], beams - len(middle) - below)
    return np.concatenate([down, middle, up])


def raster(dice: Dice) -> Pattern:
    """Returns the scan lines of a solid-state lidar, which its mirror bends a little."""
    width, height = dice.choice([(120, 25), (60, 20), (120, 90), (70, 30)])
    lines, columns = dice.choice([(64, 600), (125, 500), (144, 192)])
    rings = np.repeat(np.arange(lines), columns)
    across = np.tile(np.linspace(-1, 1, columns), lines)
    elevations = (0.5 - rings / lines) * height + dice.uniform(-2, 2) * across**2
    return Pattern(across * width / 2, elevations, rings)


def rosette(dice: Dice) -> Pattern:
    """Returns the rosette pattern that two rotating prisms draw."""
    time = np.linspace(0, math.tau, dice.choice([10_000, 24_000]))
    petals = np.exp(1j * dice.uniform(11, 40) * time) + np.exp(-1j * dice.uniform(7, 29) * time)
    petals *= dice.choice([38, 70, 77]) / 4
    return Pattern(petals.real, petals.imag, np.zeros(len(time), np.int64))


def dome(dice: Dice) -> Pattern:
    """Returns a non-repeating pattern that covers 360 degrees, like that of a Mid-360."""
    time = np.linspace(0, math.tau, dice.choice([20_000, 40_000]))
    swing = np.arcsin(np.sin(dice.uniform(300, 700) * time)) / math.pi + 0.5
    elevations = (59 * swing - 7) * dice.choice([1, 1, -1])
    return Pattern(np.degrees(time * 19.3) % 360, elevations, np.zeros(len(time), np.int64))


def random_pattern(dice: Dice, on_vehicle: bool) -> Pattern:
    if dice.chance(0.1 if on_vehicle else 0.3):
        return dice.choice([raster, rosette] if on_vehicle else [raster, rosette, dome, dome])(dice)
    half_view = dice.choice([11.2, 16.6, 22.5, 22.5, 45])
    on_robots = [
        (np.linspace(-15, 15, 16), 1800),
        (np.linspace(-15, 15, 16), 900),
        (np.linspace(-16, 15, 32), 1800),
        (np.linspace(-half_view, half_view, dice.choice([32, 64, 128])), 1024),
    ]
    uneven = dense_at_horizon(32, -25, 15, 0.33)
    on_vehicles = [
        (two_blocks(), 2000),
        (two_blocks()[::4], 2000),
        (np.linspace(-30.7, 10.7, 32), dice.choice([1080, 2160])),
        (np.linspace(dice.uniform(-32, -18), dice.uniform(2, 15), dice.randint(24, 64)), 1200),
        (uneven, 1800),
        (np.concatenate([uneven, dice.sign() * uneven + dice.uniform(-1, 1)]), 1800),
        (dense_at_horizon(dice.choice([40, 64]), -25, 15, dice.uniform(0.17, 0.33)), 1800),
    ]
    elevations, columns = dice.choice(on_vehicles if on_vehicle and dice.chance(0.8) else on_robots)
    rng = dice.for_arrays()
    return spinning(elevations + rng.normal(0, 0.03, len(elevations)), columns, rng)


def random_sensor(dice: Dice, on_vehicle: bool) -> Sensor:
    return Sensor(
        random_pattern(dice, on_vehicle),
        height=dice.uniform(1.5, 2.5) if on_vehicle else dice.uniform(0.2, 1.4),
        roll=dice.gauss(0, 0.015),
        pitch=dice.uniform(-0.1, 0.4) if dice.chance(0.12) else dice.gauss(0, 0.015),
        range_noise=dice.uniform(0.004, 0.022),
        ring_bias=dice.uniform(0, 0.16) ** 2,
        dropout=dice.uniform(0, 0.4) ** 2,
        reach=dice.log_uniform(25, 130),
        mixed_returns=dice.uniform(0, 0.6) * dice.chance(0.6),
    )


def indoor_sensor(dice: Dice) -> Sensor:
    """Returns a lidar on a small robot, a desk or a tripod. 16 beams and domes are common."""
    sensor = replace(random_sensor(dice, on_vehicle=False), height=dice.uniform(0.2, 1.8))
    draw = dice.random()
    if draw < 0.3:
        columns = dice.choice([900, 1800])
        return replace(
            sensor, pattern=spinning(np.linspace(-15, 15, 16), columns, dice.for_arrays())
        )
    if draw < 0.45:
        return replace(sensor, pattern=dome(dice), pitch=dice.choice([0, dice.uniform(0.15, 0.8)]))
    return sensor
