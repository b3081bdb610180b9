"""Loose objects and furniture, which a robot must avoid and must not mistake for people."""

import math
from collections.abc import Iterator

import numpy as np

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.people import add_figure, seated
from sparseg.training.simulator.solids import Material, Shape, Thing, Vector


def _plain(dice: Dice) -> Material:
    return Material(ids.OTHER_OBJECT, dice.uniform(0.05, 0.55), roughness=dice.uniform(0, 0.012))


def worn(dice: Dice) -> Material:
    """Returns an indoor material. Screens and chrome lose returns, and cushions have folds."""
    folds = dice.uniform(0, dice.choice([0.012, 0.03]))
    return _plain(dice)._replace(lost=dice.random() ** 4 * 0.8, roughness=folds)


def low_box(dice: Dice) -> Thing:
    thing, height = Thing(), dice.log_uniform(0.12, 0.7)
    size = (dice.log_uniform(0.1, 0.6), dice.log_uniform(0.1, 0.5), height / 2)
    shape = dice.choice([Shape.BOX, Shape.BOX, Shape.CYLINDER, Shape.ROUNDED_BOX])
    thing.add(shape, (0, 0, height / 2), size, _plain(dice))
    return thing


def bin_or_cabinet(dice: Dice) -> Thing:
    thing, material, height = Thing(), _plain(dice), dice.uniform(0.7, 1.9)
    size = (dice.uniform(0.17, 0.4), dice.log_uniform(0.2, 0.7), height / 2)
    shape = dice.choice([Shape.BOX, Shape.CYLINDER, Shape.ROUNDED_BOX])
    thing.add(shape, (0, 0, height / 2), size, material)
    if dice.chance(0.5):
        thing.rounded((0, 0, height), (size[0] + 0.03, size[1] + 0.03, 0.05), material)
    return thing


def box_on_post(dice: Dice) -> Thing:
    """A parking meter, a letter box, a hydrant or a notice board."""
    thing, material, height = Thing(), _plain(dice), dice.uniform(0.6, 1.7)
    thing.post(0, 0, height, dice.log_uniform(0.03, 0.13), material)
    size = (dice.uniform(0.03, 0.2), dice.log_uniform(0.08, 0.4), dice.uniform(0.1, 0.35))
    thing.add(dice.choice(list(Shape)), (0, 0, height - 0.1), size, material)
    return thing


def oddment(dice: Dice) -> Thing:
    """A few shapes on top of each other, as tall as a person: a pump, a bin on a stand, sacks."""
    thing, material, top = Thing(), _plain(dice), dice.choice([0, 0, 0.35])
    for y in dice.choice([[0.0], [-0.2, 0.2]]):
        thing.post(0, y, top + 0.3, dice.uniform(0.02, 0.06), material)
    for _ in range(dice.randint(1, 3)):
        size = (dice.uniform(0.08, 0.3), dice.uniform(0.12, 0.35), dice.uniform(0.12, 0.4))
        centre = (dice.gauss(0, 0.05), dice.gauss(0, 0.05), top + size[2])
        thing.add(dice.choice(list(Shape)), centre, size, material)
        top += 1.8 * size[2]
    return thing


def cone(dice: Dice) -> Thing:
    thing, height = Thing(), dice.uniform(0.45, 1)
    for tier in range(4):
        radius, plastic = height * (0.2 - 0.045 * tier), Material(ids.OTHER_OBJECT, dice.random())
        thing.post(0, 0, height * (tier + 1) / 4, radius, plastic)
    return thing


def barrier(dice: Dice) -> Thing:
    """A plank on two feet, as at road works."""
    thing, material, length = Thing(), _plain(dice), dice.uniform(0.4, 1.2)
    thing.box((0, 0, dice.uniform(0.6, 1)), (length, 0.02, dice.uniform(0.08, 0.3)), material)
    for x in (-length, length):
        thing.post(x, 0, 1.05, 0.025, material)
        thing.box((x, 0, 0.05), (0.12, 0.3, 0.06), material)
    return thing


def pallet(dice: Dice) -> Thing:
    thing, wood, top = Thing(), _plain(dice), 0.144
    thing.box((0, 0, 0.13), (0.6, 0.4, 0.014), wood)
    for y in (-0.35, 0, 0.35):
        thing.box((0, y, 0.06), (0.6, 0.05, 0.06), wood)
    for _ in dice.times(1.5):
        size = (dice.uniform(0.3, 0.6), dice.uniform(0.25, 0.4), dice.uniform(0.1, 0.4))
        thing.box((dice.gauss(0, 0.04), 0, top + size[2]), size, _plain(dice))
        top += 2 * size[2]
    return thing


def _add_legs(thing: Thing, x: float, y: float, height: float, material: Material) -> None:
    for corner_x in (-x, x):
        for corner_y in (-y, y):
            thing.post(corner_x, corner_y, height, 0.02, material)


def seat(dice: Dice) -> Thing:
    """A chair or a bench, sometimes with a person on it."""
    thing, material = Thing(), _plain(dice)
    width = dice.uniform(0.2, 0.3) if dice.chance(0.6) else dice.uniform(0.7, 1)
    thing.box((0, 0, 0.43), (0.22, width, 0.03), material)
    thing.box((-0.24, 0, 0.72), (0.025, width, dice.uniform(0.1, 0.3)), material, pitch=-0.1)
    _add_legs(thing, 0.2, width - 0.03, 0.42, material)
    if dice.chance(0.35):
        add_figure(
            thing, dice, seated(dice), ids.PERSON, dice.uniform(0.88, 1.08), (-0.07, 0, 0.55)
        )
    return thing


def table(dice: Dice) -> Thing:
    thing, material = Thing(), _plain(dice)
    length, width, height = dice.uniform(0.35, 1), dice.uniform(0.3, 0.5), dice.uniform(0.7, 1.05)
    thing.box((0, 0, height), (length, width, 0.025), material)
    _add_legs(thing, length - 0.04, width - 0.04, height, material)
    for _ in dice.times(1):
        size = (dice.uniform(0.03, 0.3), dice.uniform(0.03, 0.2), dice.uniform(0.05, 0.22))
        thing.box((dice.uniform(-length, length) * 0.7, 0, height + size[2]), size, material)
    return thing


def rack(dice: Dice, half_length: float, height: float) -> Thing:
    """Shelves with goods on them."""
    thing, steel, depth = Thing(), _plain(dice), dice.uniform(0.25, 0.55)
    bays = np.linspace(-half_length, half_length, 2 + int(half_length / dice.uniform(0.7, 1.4)))
    spacing = dice.uniform(0.2, 0.35) * height
    for x in bays:
        for y in (-depth, depth):
            thing.post(x, y, height, 0.04, steel)
    for z in np.arange(0.1, height - 0.3, spacing):
        thing.box((0, 0, z), (half_length, depth, 0.04), steel)
        for x in (bays[1:] + bays[:-1]) / 2:
            tall = spacing * dice.uniform(0.1, 0.45)
            wide = (bays[1] - bays[0]) * dice.uniform(0.1, 0.48)
            thing.box((x, 0, z + tall), (wide, depth * dice.uniform(0.6, 1), tall), steel)
    return thing


def container(dice: Dice) -> Thing:
    """A skip or a shipping container."""
    thing, height = Thing(), dice.uniform(1.1, 2.6)
    size = (dice.uniform(0.7, 3), dice.uniform(0.55, 1.2), height / 2)
    thing.box((0, 0, height / 2), size, _plain(dice)._replace(roughness=0.02))
    return thing


def furniture(dice: Dice) -> Thing:
    return dice.choice([bin_or_cabinet, shelves, table, low_box])(dice)


def shelves(dice: Dice) -> Thing:
    """Shelves that face along x, with small objects on every board."""
    thing, wood = Thing(), _plain(dice)
    depth, width, height = dice.uniform(0.12, 0.3), dice.uniform(0.3, 1), dice.uniform(0.8, 2.2)
    side = dice.choice([depth, 0.02])
    for y in (-width, width):
        thing.box((depth - side, y, height / 2), (side, 0.015, height / 2), wood)
    for z in np.arange(0.1, height, dice.uniform(0.3, 0.5)):
        thing.box((0, 0, z), (depth, width, 0.015), wood)
        for _ in dice.times(2):
            size = (depth * dice.uniform(0.4, 1), dice.uniform(0.04, 0.2), dice.uniform(0.05, 0.16))
            centre = (0, dice.uniform(-width, width), z + size[2])
            thing.add(dice.choice(list(Shape)), centre, size, worn(dice))
    return thing


def knick_knack(dice: Dice) -> Thing:
    thing, height = Thing(), dice.uniform(0.08, 0.3)
    size = (dice.uniform(0.05, 0.25), dice.uniform(0.05, 0.25), height)
    thing.add(dice.choice(list(Shape)), (0, 0, height), size, worn(dice))
    return thing


def jumble(dice: Dice) -> Thing:
    """A heap of bags, cables and tools, in random orientations."""
    thing = Thing()
    for centre, size in jumbled_boxes(dice):
        thing.add(dice.choice(list(Shape)), centre, size, worn(dice), dice.angle(), dice.angle())
    return thing


def jumbled_boxes(dice: Dice) -> Iterator[tuple[Vector, Vector]]:
    """Yields the centre and half size of each of a few objects that lean on each other."""
    top = 0.0
    for _ in range(dice.randint(1, 4)):
        x, y, z = (dice.log_uniform(0.06, 0.38) for _ in range(3))
        yield (dice.gauss(0, 0.15), dice.gauss(0, 0.15), top + z), (x, y, z)
        top += dice.uniform(0, 1.2) * z


def monitor(dice: Dice) -> Thing:
    thing, plastic, bottom = Thing(), worn(dice), dice.uniform(0.08, 0.25)
    size = (0.025, dice.uniform(0.18, 0.38), dice.uniform(0.14, 0.25))
    thing.rod((-0.04, 0, 0), (-0.04, 0, bottom + 0.1), 0.03, plastic)
    thing.box((0, 0, bottom + size[2]), size, plastic)
    return thing


def drapery(dice: Dice) -> Thing:
    """An object that hangs on a wall or from a ceiling, such as a coat, a cupboard or a lamp."""
    thing = Thing()
    size = (dice.uniform(0.04, 0.2), dice.log_uniform(0.1, 0.6), dice.log_uniform(0.08, 0.5))
    cloth = _plain(dice)._replace(roughness=dice.uniform(0, 0.04))
    thing.add(dice.choice(list(Shape)), (0, 0, size[2]), size, cloth)
    return thing


def add_coat(thing: Thing, dice: Dice, top: Vector) -> None:
    size = (dice.uniform(0.05, 0.13), dice.uniform(0.18, 0.3), dice.uniform(0.2, 0.4))
    cloth = _plain(dice)._replace(roughness=dice.uniform(0.01, 0.04))
    thing.rounded((top[0], top[1], top[2] + 0.03 - size[2]), size, cloth)


def _add_spokes(thing: Thing, count: int, hub: float, reach: float, material: Material) -> None:
    for angle in np.arange(count) * math.tau / count:
        foot = (reach * math.cos(angle), reach * math.sin(angle), 0.03)
        thing.rod((0, 0, hub), foot, 0.018, material)


def office_chair(dice: Dice) -> Thing:
    """An empty office chair. With a high back and a headrest, it resembles a seated person."""
    thing, cover, seat = Thing(), worn(dice), dice.uniform(0.42, 0.55)
    _add_spokes(thing, 5, 0.12, 0.32, cover)
    thing.post(0, 0, seat, 0.03, cover)
    thing.rounded((0, 0, seat), (0.25, 0.25, 0.05), cover)
    back = (dice.uniform(0.025, 0.06), dice.uniform(0.19, 0.27), dice.uniform(0.15, 0.36))
    top = seat + 0.1 + 2 * back[2]
    weave = cover._replace(holes=dice.choice([0, 0, 0.4]))
    thing.add(Shape.ROUNDED_BOX, (-0.27, 0, top - back[2]), back, weave, pitch=-0.12)
    if dice.chance(0.35):
        thing.rounded((-0.3, 0, top + 0.1), (0.04, 0.14, 0.08), cover)
    for y in dice.choice([[], [-0.28, 0.28]]):
        thing.rod((0, y, seat), (0, y, seat + 0.2), 0.02, cover)
        thing.rod((-0.15, y, seat + 0.2), (0.12, y, seat + 0.2), 0.03, cover)
    if dice.chance(0.2):
        add_coat(thing, dice, (-0.3, 0, top))
    return thing


def sitter(dice: Dice) -> Thing:
    """Someone on an office chair."""
    thing = office_chair(dice)
    add_figure(thing, dice, seated(dice), ids.PERSON, dice.uniform(0.88, 1.08), (-0.1, 0, 0.62))
    return thing


def stand(dice: Dice) -> Thing:
    """A tripod, a lamp, a fan or a coat stand."""
    thing, metal, height = Thing(), worn(dice), dice.uniform(0.9, 1.9)
    _add_spokes(thing, 3, dice.choice([0.1, 0.6 * height]), dice.uniform(0.2, 0.45), metal)
    thing.rod((0, 0, 0.1), (0, 0, height), dice.uniform(0.012, 0.04), metal)
    if dice.chance(0.3):
        add_coat(thing, dice, (0.08, 0, height))
    else:
        size = (dice.uniform(0.04, 0.2), dice.uniform(0.05, 0.25), dice.uniform(0.05, 0.22))
        thing.add(dice.choice(list(Shape)), (0, 0, height), size, metal)
    return thing


def pile(dice: Dice) -> Thing:
    """An untidy stack of cartons and cases."""
    thing, top = Thing(), 0.0
    for _ in range(dice.randint(1, 5)):
        size = (dice.uniform(0.1, 0.3), dice.uniform(0.12, 0.35), dice.uniform(0.08, 0.25))
        centre = (dice.gauss(0, 0.05), dice.gauss(0, 0.05), top + size[2])
        thing.add(Shape.BOX, centre, size, worn(dice), dice.gauss(0, 0.3))
        top += 2 * size[2]
    return thing


def screen(dice: Dice) -> Thing:
    """A whiteboard, a banner or a partition."""
    thing, material, width = Thing(), worn(dice), dice.log_uniform(0.25, 1.2)
    bottom, top = dice.choice([0.05, 0.8]), dice.uniform(1.2, 2)
    thing.box((0, 0, (top + bottom) / 2), (0.02, width, (top - bottom) / 2), material)
    _add_legs(thing, 0.01, width, bottom, material)
    return thing
