"""The ground: a road or path along x with strips on both sides, on a slope and among hills."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Floats, bumps

Labels = NDArray[np.int32]
# A distance in metres that puts a feature outside the scene.
NOWHERE = 1e4
LONGEST_RANGE = 90.0


@dataclass
class Side:
    """The widths of the strips on one side of the road, in metres, from the middle outwards."""

    lane: float = NOWHERE
    parking: float = 0.0
    verge: float = 0.0
    sidewalk: float = 0.0
    kerb_height: float = 0.0
    bank_slope: float = 0.0  # The slope of the ground beyond the sidewalk.
    driveway_spacing: float = NOWHERE
    driveway_width: float = 3.5  # A wide driveway stands for a square or a forecourt.
    garden_height: float = 0.0  # The height of the step from the sidewalk to the ground beyond.

    @property
    def kerb(self) -> float:
        return self.lane + self.parking

    @property
    def back(self) -> float:
        """The distance from the kerb to the far edge of the sidewalk."""
        return self.verge + self.sidewalk


@dataclass
class Ground:
    """The defaults are an endless, flat floor."""

    left: Side = field(default_factory=Side)
    right: Side = field(default_factory=Side)
    way_label: int = ids.ROAD
    bend: float = 0.0  # The middle of the road is at y = bend * x^2.
    slope: tuple[float, float] = (0.0, 0.0)
    camber: float = 0.0
    crossing_x: float = NOWHERE
    crossing_half_width: float = 0.0
    corner_radius: float = 1.0
    island_half_width: float = 0.0
    island_label: int = ids.TERRAIN
    bump_x: float = NOWHERE
    unevenness: float = 0.0
    paving: float = 0.0  # How much more uneven a sidewalk is than the road.
    hill_height: float = 0.0
    grass_height: float = 0.0
    tall_grass_height: float = 0.0  # Tall grass grows in patches.
    roughness: float = 0.0  # The height of ruts and tussocks, in metres.
    # The ground returns rays within this share of the sensor's reach. It is low for a glossy floor.
    reach_share: float = 1.0
    phase: float = 0.0  # Shifts the hills and the driveways.

    def side(self, sign: int) -> Side:
        return self.left if sign > 0 else self.right

    def height_at(self, x: float, y: float) -> float:
        return float(self.surface(np.array([x], np.float32), np.array([y], np.float32))[0][0])

    def surface(self, x: Floats, y: Floats) -> tuple[Floats, Labels]:
        """Returns the ground's height and label at each (x, y)."""
        across = y - self.bend * x * x
        sides = np.array([list(vars(side).values()) for side in (self.right, self.left)], "f4")
        strips = sides.T.take((across > 0).astype(np.intp), axis=1)
        lane, parking, verge, sidewalk, kerb_height, bank_slope, spacing, width, garden = strips
        across = np.abs(across)
        from_crossing = np.abs(x - self.crossing_x) - self.crossing_half_width
        past_kerb = self._round_corner(across - lane - parking, from_crossing)
        beyond = np.maximum(past_kerb - verge - sidewalk, 0)

        driveway = (x + self.phase + NOWHERE / 2) % spacing < width
        paved = ((past_kerb >= verge) & (beyond == 0)) | (driveway & (beyond < 2.5 * width))
        island = (across < self.island_half_width) & (from_crossing > 2)
        labels = np.full(len(x), self.way_label, np.int32)
        labels[(across > lane) & (from_crossing > self.corner_radius)] = ids.PARKING
        labels[past_kerb > 0] = ids.TERRAIN
        labels[(past_kerb > 0) & paved] = ids.SIDEWALK
        labels[island] = self.island_label

        z = self.slope[0] * x + self.slope[1] * y
        z -= self.camber * np.minimum(across, np.minimum(lane, 8))
        z += self.unevenness * bumps(x + self.phase, y, 9)
        z += 0.08 * np.maximum(1 - ((x - self.bump_x) / 0.9) ** 2, 0) * (past_kerb < 0)
        # At a driveway the kerb is dropped, and the sidewalk ramps up behind it.
        rise = np.clip(past_kerb * np.where(driveway & (width < 5), 1.2, 25).astype("f4"), 0, 1)
        z += kerb_height * (rise + island) + self.camber * np.clip(past_kerb, 0, 3)
        z += bank_slope * np.minimum(beyond, 10) + garden * np.minimum(4 * beyond, 1) * ~paved
        z += self.paving * bumps(x, y, 2.1) * (labels == ids.SIDEWALK)
        z += self.hill_height * bumps(x, y + self.phase, 23) * np.minimum(beyond / 5, 1)
        z += (labels == ids.TERRAIN) * (0.01 + 0.4 * self.grass_height) * bumps(x, y, 1.3)
        if self.roughness:
            z += self.roughness * (bumps(x, y + self.phase, 3.7) + 0.5 * bumps(y, x, 1.1))
        return z.astype(np.float32), labels

    def _round_corner(self, past_edge: Floats, past_crossing: Floats) -> Floats:
        """Returns the distance from the nearer of two roads, with an arc where they meet."""
        a, b = self.corner_radius - past_edge, self.corner_radius - past_crossing
        arc = self.corner_radius - np.sqrt(a * a + b * b)
        return np.where((a > 0) & (b > 0), arc, np.minimum(past_edge, past_crossing))

    def cast(self, origin: Floats, rays: Floats) -> tuple[Floats, Labels]:
        """Returns each ray's range and label, or LONGEST_RANGE and UNKNOWN for a miss."""

        def surface_under(rows: NDArray[np.intp], ranges: Floats) -> tuple[Floats, Labels]:
            x, y, z = origin[:, None] + rays.take(rows, axis=1) * ranges
            height, labels = self.surface(x, y)
            return z - height, labels

        above = np.zeros(rays.shape[1], np.float32)
        below = np.full(rays.shape[1], LONGEST_RANGE, np.float32)
        flying = np.flatnonzero(rays[2] < 0.12)
        for step in np.geomspace(1.5, LONGEST_RANGE - 1, 11, dtype=np.float32):
            landed = surface_under(flying, step)[0] < 0
            below[flying[landed]] = step
            flying = flying[~landed]
            above[flying] = step
        rows = np.flatnonzero(below < LONGEST_RANGE)
        near, far = above[rows], below[rows]
        for _ in range(8):
            middle = (near + far) / 2
            landed = surface_under(rows, middle)[0] < 0
            near, far = np.where(landed, near, middle), np.where(landed, middle, far)
        labels = np.full(rays.shape[1], ids.UNKNOWN, np.int32)
        below[rows], labels[rows] = (near + far) / 2, surface_under(rows, far)[1]
        return below, labels


class Floor(Ground):
    """A nearly level floor, for which a ray's range can be computed without a search."""

    def cast(self, origin: Floats, rays: Floats) -> tuple[Floats, Labels]:
        descent = np.maximum(-rays[2], 1e-6)
        x, y, _ = origin[:, None] + rays * np.minimum(origin[2] / descent, LONGEST_RANGE)
        ranges = (origin[2] - self.unevenness * bumps(x + self.phase, y, 9)) / descent
        labels = np.where(ranges < LONGEST_RANGE, self.way_label, ids.UNKNOWN).astype(np.int32)
        return np.minimum(ranges, LONGEST_RANGE), labels
