"""Random numbers for building scenes."""

import math
import random

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Dice(random.Random):
    """A random generator. Python's is several times faster than NumPy's for single numbers."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def sign(self) -> int:
        return self.choice((-1, 1))

    def angle(self) -> float:
        return self.uniform(0, math.tau)

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def times(self, mean: float) -> range:
        """Returns a range to loop over, whose length is random, from 0 to about twice `mean`."""
        return range(int(self.uniform(0, 2 * mean) + self.random()))

    def for_arrays(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(64))


def bumps(x: Floats, y: Floats, wavelength: float) -> Floats:
    """A smooth, irregular field between -1 and 1."""
    u, v = x * (math.tau / wavelength), y * (math.tau / wavelength)
    return np.sin(u + 1.7 * np.sin(0.61 * v)) * np.sin(0.83 * v + 1.3 * np.sin(0.47 * u))
