"""Thin objects, which return as few points as noise does. Long objects run along x."""

import math
from itertools import pairwise

import numpy as np

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Maker, Material, Thing, Vector

LINKS = 6  # The number of straight pieces that approximate a hanging curve.


def _steel(dice: Dice) -> Material:
    """Returns a wire's material. A beam is wider than a wire, so many rays pass it."""
    return Material(ids.FENCE, dice.log_uniform(0.02, 0.5), holes=dice.uniform(0, 0.5))


def _add_posts(thing: Thing, dice: Dice, half_length: float, height: float) -> None:
    radius = dice.log_uniform(0.012, 0.06)
    for x in (-half_length, half_length):
        thing.post(x, 0, height, radius, Material(ids.FENCE, dice.uniform(0.1, 0.5)))


def chain(dice: Dice) -> Thing:
    """A chain, a rope or a tape that hangs between two posts."""
    thing, steel = Thing(), _steel(dice)
    half_length, height = dice.uniform(0.8, 3.5), dice.uniform(0.5, 1.3)
    sag, radius = dice.uniform(0.02, 0.45) * height, dice.log_uniform(0.004, 0.025)
    _add_posts(thing, dice, half_length, height)
    joints = [
        (half_length * along, 0.0, height - sag * (1 - along**2))
        for along in np.linspace(-1, 1, LINKS + 1).tolist()
    ]
    for start, end in pairwise(joints):
        thing.rod(start, end, radius, steel)
    return thing


def wires(dice: Dice) -> Thing:
    """A pasture fence, or a pole with a stay wire."""
    thing, steel, radius = Thing(), _steel(dice), dice.log_uniform(0.002, 0.008)
    half_length = dice.uniform(1, 3.5)
    if dice.chance(0.3):
        height = dice.uniform(2.5, 7)
        thing.post(-half_length, 0, height, dice.uniform(0.05, 0.12), Material(ids.POLE))
        thing.rod((-half_length, 0, height), (half_length, 0, 0), 2 * radius, steel)
        return thing
    height = dice.uniform(0.7, 1.8)
    _add_posts(thing, dice, half_length, height)
    for z in np.linspace(height, 0.25, dice.randint(1, 5)).tolist():
        thing.rod((-half_length, 0, z), (half_length, 0, z + dice.gauss(0, 0.03)), radius, steel)
    return thing


def handrail(dice: Dice) -> Thing:
    """A handrail of tubes, sometimes with thin bars between them."""
    thing, steel = Thing(), _steel(dice)
    half_length, height = dice.uniform(0.6, 2.5), dice.uniform(0.5, 1.2)
    radius = dice.uniform(0.008, 0.025)
    _add_posts(thing, dice, half_length, height)
    for z in np.linspace(height, 0.15, dice.randint(1, 4)).tolist():
        thing.rod((-half_length, 0, z), (half_length, 0, z), radius, steel)
    if dice.chance(0.4):
        for x in np.arange(-half_length, half_length, dice.uniform(0.12, 0.3)).tolist():
            thing.rod((x, 0, 0.15), (x, 0, height), radius / 2, steel)
    return thing


def mesh_fence(dice: Dice) -> Thing:
    thing, half_length, height = Thing(), dice.uniform(1, 3), dice.uniform(0.9, 2.4)
    netting = _steel(dice)._replace(holes=1 - dice.log_uniform(0.02, 0.4))
    _add_posts(thing, dice, half_length, height)
    thing.box((0, 0, height / 2), (half_length, 0.005, height / 2), netting)
    return thing


def twigs(dice: Dice) -> Thing:
    """A bush or a young tree with no leaves."""
    thing, length = Thing(), dice.uniform(0.35, 1.3)
    wood = Material(ids.VEGETATION, dice.log_uniform(0.04, 0.4), holes=dice.uniform(0, 0.5))

    def grow(start: Vector, radius: float, forks_left: int) -> None:
        bearing, lean = dice.angle(), dice.uniform(0.1, 1.2 - 0.3 * forks_left)
        out, up = length * math.sin(lean), length * math.cos(lean)
        end = start[0] + out * math.cos(bearing), start[1] + out * math.sin(bearing), start[2] + up
        thing.rod(start, end, radius, wood)
        if forks_left:
            for _ in range(dice.randint(2, 3)):
                grow(end, 0.6 * radius, forks_left - 1)

    for _ in range(dice.randint(1, 3)):
        grow((0, 0, 0), dice.uniform(0.008, 0.025), forks_left=2)
    return thing


def forklift(dice: Dice) -> Thing:
    """A forklift with raised forks."""
    thing, steel = Thing(), Material(ids.OTHER_VEHICLE, dice.uniform(0.05, 0.4))
    lift = dice.uniform(0.1, 1.6)
    thing.rounded((-1, 0, 0.65), (0.9, 0.55, 0.55), steel)
    thing.box((-0.8, 0, 2.1), (0.55, 0.5, 0.03), steel)
    for y in (-0.3, 0.3):
        thing.post(0, y, 2.2, 0.06, steel)
        thing.post(-1.3, 1.6 * y, 2.1, 0.03, steel)
        thing.box((0.6, y, lift), (0.6, 0.05, 0.02), steel)
    return thing


BARRIERS: list[Maker] = [chain, chain, wires, handrail, mesh_fence]
THIN_THINGS: list[Maker] = [*BARRIERS, twigs, twigs]
