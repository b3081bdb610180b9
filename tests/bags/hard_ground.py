"""Hard ground, made from the lane ahead in a real scan.

Each case changes a `Street`, and says which of its points must stop a robot and which must not.
"""

import numpy as np

from sparseg.training.simulator import ids as classes

ROAD = [classes.ROAD, 60]
GROUND = [*ROAD, 44, 48, 49, 72]


class Street:
    def __init__(self, scan):
        self.points = np.fromfile(scan, "<f4").reshape(-1, 4)
        self.ids = np.fromfile(scan.parents[1] / f"labels/{scan.stem}.label", "<u4") & 0xFFFF
        self.x, self.y, self.z = self.points.T[:3]
        self.rng, self.is_road = np.random.default_rng(0), np.isin(self.ids, ROAD)
        self.hazard, self.harmless = np.zeros(len(self.ids), bool), self.lane(0, 9)

    def lane(self, start, end):
        return self.is_road & (abs(self.y) < 1.2) & (start < self.x) & (self.x < end)

    def some(self, share):
        return self.rng.random(len(self.ids)) < share

    def stretch_rays(self, which, factors):
        self.points[which, :3] *= np.reshape(factors, (-1, 1))

    def put_block(self, x, length, width, height):
        base = np.median(self.z[self.lane(x - 0.5, x + 0.5)])
        low, high = (x, -width / 2, base - 0.1), (x + length, width / 2, base + height)
        with np.errstate(divide="ignore"):
            at_low, at_high = (corner / self.points[:, :3] for corner in (low, high))
        entry = np.minimum(at_low, at_high).max(1)
        self.hazard = (entry > 0) & (entry < np.maximum(at_low, at_high).min(1).clip(max=1))
        self.harmless &= ~self.hazard
        self.stretch_rays(self.hazard, entry[self.hazard])


def box_on_a_ramp(street):
    street.put_block(6.5, 0.4, 0.4, 0.25)
    street.z += 0.15 * (street.x - 3).clip(min=0)


def speed_bump(street):
    street.z += street.is_road * 0.06 * (1 + np.cos(np.pi * ((street.x - 6) / 0.9).clip(-1, 1)))


def box_on_a_wet_road(street):
    street.put_block(5.5, 0.4, 0.4, 0.3)
    street.stretch_rays(street.is_road & ~street.hazard & ~street.some(0.05), np.nan)


def puddle(street):
    mirrored = street.harmless & (np.hypot(street.x - 5, street.y) < 0.8) & street.some(0.4)
    street.stretch_rays(mirrored, street.rng.uniform(1.15, 1.7, mirrored.sum()))


def post_in_the_rain(street):
    street.put_block(6, 0.04, 0.04, 1)
    street.harmless = drops = street.some(0.002) & ~street.hazard
    ranges = np.linalg.norm(street.points[drops, :3], axis=1)
    street.stretch_rays(drops, street.rng.uniform(1, (0.8 * ranges).clip(1.1, 8)) / ranges)


def high_kerb(street):
    street.put_block(5, 9, 6, 0.18)
    street.hazard &= (street.x < 5.1) & (abs(street.y) < 1.2)
    street.harmless = street.lane(0, 4.5)


def dock(street):
    street.hazard, street.harmless = street.lane(4.8, 5), street.lane(0, 4.3)
    beyond = np.isin(street.ids, GROUND) & (street.x > 5)
    street.stretch_rays(beyond, 1 - 0.5 / street.z[beyond])


CASES = [box_on_a_ramp, speed_bump, box_on_a_wet_road, puddle, post_in_the_rain, high_kerb, dock]
