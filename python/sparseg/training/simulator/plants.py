"""Trees, bushes and hedges."""

import math

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Material, Shape, Thing


def _leaves(dice: Dice, densest: float, thinnest: float) -> Material:
    free_path, roughness = dice.log_uniform(densest, thinnest), dice.uniform(0.04, 0.2)
    return Material(ids.VEGETATION, dice.uniform(0.2, 0.45), 0, free_path, roughness)


def tree(dice: Dice) -> Thing:
    thing, leaves = Thing(), _leaves(dice, 0.25, 2.5)
    bark = Material(ids.TRUNK, dice.uniform(0.2, 0.4), roughness=0.015)
    crown, girth = dice.log_uniform(0.9, 4.5), dice.uniform(0.04, 0.09)
    stems = dice.choice([1, 1, 1, 1, 2, 3])
    for _ in range(stems):
        lean = 0.15 * stems
        fork = (dice.gauss(0, lean), dice.gauss(0, lean), dice.uniform(0.9, 3.2) + crown * 0.3)
        thing.rod((0, 0, -0.3), fork, crown * girth / stems**0.5, bark)
    if dice.chance(0.2):
        # Ivy, or shoots at the foot of the tree.
        width, height = crown * girth + dice.uniform(0.1, 0.4), dice.uniform(0.3, 1.5)
        thing.ellipsoid((0, 0, height * 0.8), (width, width, height), _leaves(dice, 0.05, 0.5))
    for _ in range(dice.randint(4, 10)):
        out, bearing = crown * dice.uniform(0.1, 0.8), dice.angle()
        tip = (
            out * math.cos(bearing),
            out * math.sin(bearing),
            fork[2] + crown * dice.uniform(0, 1.5),
        )
        thing.rod(fork, tip, crown * girth * 0.3, bark._replace(label=ids.VEGETATION))
        size = crown * dice.uniform(0.25, 0.55)
        thing.ellipsoid(tip, (size, size, size * dice.uniform(0.5, 1.1)), leaves)
    return thing


def conifer(dice: Dice) -> Thing:
    thing, leaves = Thing(), _leaves(dice, 0.08, 0.7)
    height = dice.log_uniform(1.5, 12)
    thing.post(0, 0, height * 0.6, height * 0.018, Material(ids.TRUNK))
    base, width = dice.uniform(0.1, 0.3), height * dice.uniform(0.14, 0.3)
    for tier in range(5):
        radius, z = width * (1 - tier / 5.5), height * (base + (1 - base) * tier / 5)
        thing.ellipsoid((0, 0, z), (radius, radius, height * 0.15), leaves)
    return thing


def bush(dice: Dice) -> Thing:
    thing, leaves, size = Thing(), _leaves(dice, 0.025, 0.5), dice.log_uniform(0.3, 2.2)
    for _ in range(dice.randint(2, 8)):
        centre = dice.gauss(0, size * 0.4), dice.gauss(0, size * 0.4), size * dice.uniform(0.1, 0.9)
        radius = size * dice.uniform(0.35, 0.7)
        thing.ellipsoid(centre, (radius, radius, radius * dice.uniform(0.7, 1.4)), leaves)
    return thing


def shrub(dice: Dice) -> Thing:
    """A shrub of about a person's size, which the model must not mistake for a person."""
    thing, leaves = Thing(), _leaves(dice, 0.03, 0.3)
    height, radius = dice.uniform(0.9, 2.1), dice.uniform(0.2, 0.5)
    if dice.chance(0.35):
        thing.post(0, 0, height * 0.7, 0.03, Material(ids.TRUNK))
        thing.ellipsoid((0, 0, height - radius), (radius, radius, radius * 1.3), leaves)
    else:
        thing.ellipsoid((0, 0, height * 0.45), (radius, radius, height * 0.55), leaves)
    return thing


def pot_plant(dice: Dice) -> Thing:
    thing, pot = shrub(dice), dice.uniform(0.12, 0.3)
    thing.post(0, 0, 1.5 * pot, pot, Material(ids.OTHER_OBJECT))
    return thing


def hedge(dice: Dice, half_length: float) -> Thing:
    thing, leaves = Thing(), _leaves(dice, 0.015, 0.18)
    height, depth = dice.uniform(0.5, 2.6), dice.uniform(0.3, 0.8)
    if dice.chance(0.4):
        leaves = leaves._replace(roughness=dice.uniform(0.015, 0.05))  # A clipped hedge.
    shape = dice.choice([Shape.BOX, Shape.ROUNDED_BOX])
    thing.add(shape, (0, 0, height / 2 - 0.2), (half_length, depth, height / 2 + 0.2), leaves)
    for _ in dice.times(half_length * dice.random()):
        centre = dice.uniform(-half_length, half_length), 0, height * dice.uniform(0.5, 1)
        thing.ellipsoid(centre, (dice.uniform(0.4, 1.2), depth * 1.4, height * 0.4), leaves)
    return thing


def undergrowth(dice: Dice, half_length: float, tallest: float) -> Thing:
    """A flower bed, brambles or the edge of a wood, depending on `tallest`. It runs along x."""
    thing, leaves = Thing(), _leaves(dice, 0.03, 0.15 + 0.2 * tallest)
    for _ in range(int(2 + half_length * dice.uniform(1, 3))):
        height = tallest * dice.uniform(0.4, 1)
        radius = dice.uniform(0.4, 0.8) + 0.2 * height
        centre = dice.uniform(-half_length, half_length), dice.gauss(0, 0.4), height * 0.35
        thing.ellipsoid(centre, (radius * 1.3, radius, height * 0.65), leaves)
    return thing


def sapling(dice: Dice) -> Thing:
    """A young tree between stakes, which the model must not mistake for a person."""
    thing, wood = Thing(), Material(ids.TRUNK, dice.uniform(0.2, 0.45))
    height, crown = dice.uniform(1.3, 2.6), dice.uniform(0.3, 0.9)
    thing.post(0, 0, height, dice.uniform(0.02, 0.07), wood)
    thing.ellipsoid((0, 0, height + crown), (crown, crown, 1.4 * crown), _leaves(dice, 0.3, 2))
    for x, y in [(0.3, 0), (-0.2, 0.2), (-0.2, -0.2)][: dice.randint(0, 3)]:
        thing.post(x, y, height * 0.75, 0.035, wood)
    return thing
