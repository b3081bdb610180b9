"""Buildings, fences, poles and signs. Long objects run along x."""

import numpy as np

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Material, Shape, Thing


def building(dice: Dice, half_length: float, half_depth: float) -> Thing:
    """A building. Piers and horizontal bands stand out from a core that stands for the windows."""
    thing, wall = Thing(), Material(ids.BUILDING, dice.uniform(0.15, 0.5), roughness=0.008)
    height, reveal = dice.log_uniform(2.6, 18), dice.uniform(0.05, 0.35)
    has_windows = dice.chance(0.8)
    # A ray through a pane ends on a curtain, in the room, or nowhere.
    pane = Material(ids.BUILDING, 0.08, 0, dice.log_uniform(0.02, 2.5), lost=dice.uniform(0, 0.8))
    glass = pane if has_windows else wall
    core = (half_length - reveal, half_depth - reveal, height / 2 + 1)
    thing.box((0, 0, height / 2 - 1), core, glass)
    if has_windows:
        bay, pier, band = dice.uniform(2, 5), dice.uniform(0.1, 0.35), dice.uniform(0.3, 0.9)
        for x in np.linspace(-half_length, half_length, 2 + int(2 * half_length / bay)):
            thing.box((x, 0, height / 2 - 1), (bay * pier, half_depth, height / 2 + 1), wall)
        for z in np.arange(0, height, dice.uniform(2.7, 3.6)):
            thing.box((0, 0, z), (half_length, half_depth, band), wall)
    for _ in dice.times(1.5):
        # Balconies, awnings, porches and steps.
        at = dice.uniform(-half_length, half_length), 0, dice.choice([0, 1.2, 2.8, 3.3])
        size = dice.uniform(0.6, 2.5), half_depth + dice.uniform(0.3, 1.5), dice.uniform(0.1, 0.7)
        thing.box(at, size, wall._replace(holes=dice.choice([0, 0, 0.6])))
    for x in (-half_length, half_length):
        if dice.chance(0.3):
            thing.post(x, dice.sign() * (half_depth + 0.08), height, 0.05, wall)  # A drainpipe.
    if height < 9 and dice.chance(0.6):
        slope = dice.uniform(0.4, 0.8)
        for side in (-1, 1):
            centre = (0, side * half_depth / 2, height + half_depth / 2 * np.tan(slope))
            slab = (half_depth / 2 / np.cos(slope) + 0.4, half_length + 0.4, 0.08)
            thing.add(Shape.BOX, centre, slab, wall, side * np.pi / 2, slope)
    return thing


def fence(dice: Dice, half_length: float) -> Thing:
    """A wall, boards, pickets or a mesh."""
    thing, solid = Thing(), Material(ids.FENCE, dice.uniform(0.1, 0.45))
    solid = solid._replace(roughness=dice.log_uniform(0.005, 0.035))
    height, is_open = dice.uniform(0.4, 2.2), dice.chance(0.6)
    panel = solid._replace(holes=dice.uniform(0.3, 0.9)) if is_open else solid
    thickness = 0.015 if is_open else dice.uniform(0.02, 0.15)
    if is_open and dice.chance(0.4):
        spacing = dice.uniform(0.12, 0.25)
        picket = (spacing * dice.uniform(0.08, 0.35), thickness, height / 2)
        for x in np.arange(-half_length, half_length, spacing):
            thing.box((x, 0, height / 2), picket, solid)
    else:
        thing.box((0, 0, height / 2 - 0.2), (half_length, thickness, height / 2 + 0.2), panel)
    if dice.chance(0.5):
        thing.box(
            (0, 0, 0), (half_length, dice.uniform(0.08, 0.18), dice.uniform(0.15, 0.7)), solid
        )
    if is_open:
        thing.box((0, 0, height - 0.1), (half_length, 0.025, 0.03), solid)
    post = dice.log_uniform(0.025, 0.22)
    for x in np.arange(-half_length, half_length, dice.uniform(1.8, 3)):
        thing.box((x, 0, height / 2), (post, post, height / 2 + 0.08), solid)
    return thing


def railing(dice: Dice, half_length: float) -> Thing:
    """A guard rail, a handrail or a concrete barrier."""
    thing, metal = Thing(), Material(ids.FENCE, dice.uniform(0.1, 0.4))
    if dice.chance(0.3):
        thing.box((0, 0, 0.35), (half_length, 0.12, dice.uniform(0.35, 0.6)), metal)
        thing.box((0, 0, 0), (half_length, 0.28, 0.25), metal)
        return thing
    rails = dice.choice([[(0.6, 0.16)], [(0.55, 0.025), (1.05, 0.025)]])
    for z, half_height in rails:
        thing.box((0, 0, z), (half_length, 0.035, half_height), metal)
    for x in np.arange(-half_length, half_length, dice.uniform(1.5, 4)):
        thing.post(x, 0, rails[-1][0], 0.035, metal)
    return thing


def street_light(dice: Dice) -> Thing:
    thing, metal = Thing(), Material(ids.POLE, dice.uniform(0.1, 0.4))
    height = dice.uniform(3, 10)
    thing.post(0, 0, height, dice.log_uniform(0.045, 0.17), metal)
    if dice.chance(0.6):
        thing.rod((0, 0, height), (dice.uniform(0.4, 2.5), 0, height + 0.3), 0.06, metal)
    return thing


def traffic_sign(dice: Dice) -> Thing:
    thing, height = Thing(), dice.uniform(1.8, 3.4)
    thing.post(0, 0, height, dice.uniform(0.025, 0.05), Material(ids.POLE, dice.uniform(0.1, 0.4)))
    face = Material(ids.TRAFFIC_SIGN, dice.choice([0.15, 0.9, 0.99]))
    for _ in range(dice.randint(1, 2)):
        size = (0.015, dice.uniform(0.2, 0.5), dice.uniform(0.15, 0.42))
        thing.add(
            dice.choice([Shape.BOX, Shape.ELLIPSOID]), (0.05, 0, height - size[2]), size, face
        )
        height -= 2 * size[2] + 0.05
    return thing


def signboard(dice: Dice) -> Thing:
    """Directions or an advertisement, on two legs."""
    thing, metal = Thing(), Material(ids.POLE, dice.uniform(0.1, 0.4))
    width, bottom = dice.log_uniform(0.25, 1.6), dice.uniform(0.5, 2.2)
    half_height = dice.log_uniform(0.2, 1)
    for y in (-0.8 * width, 0.8 * width):
        thing.post(0, y, bottom + half_height, dice.uniform(0.025, 0.06), metal)
    face = Material(ids.TRAFFIC_SIGN, dice.choice([0.15, 0.9, 0.99]))
    thing.box((0.06, 0, bottom + half_height), (0.02, width, half_height), face)
    return thing


def gatepost(dice: Dice) -> Thing:
    """A masonry post of about a person's size."""
    thing, half, height = Thing(), dice.uniform(0.12, 0.3), dice.uniform(1.1, 2.1)
    stone = Material(ids.FENCE, dice.uniform(0.15, 0.45), roughness=dice.uniform(0, 0.02))
    thing.box((0, 0, height / 2), (half, half, height / 2), stone)
    if dice.chance(0.5):
        thing.ellipsoid((0, 0, height + 0.08), (0.12, 0.12, 0.12), stone)
    return thing


def bollard(dice: Dice) -> Thing:
    thing, top = Thing(), (dice.gauss(0, 0.06), 0, dice.uniform(0.6, 1.8))
    thing.rod((0, 0, -0.2), top, dice.uniform(0.025, 0.11), Material(ids.POLE))
    return thing


def shelter(dice: Dice) -> Thing:
    """A bus stop, a carport or a canopy."""
    thing, frame = Thing(), Material(ids.OTHER_STRUCTURE)
    length, depth, height = dice.uniform(1.2, 3), dice.uniform(0.7, 1.5), dice.uniform(2.1, 3)
    thing.box((0, 0, height), (length, depth, 0.08), frame)
    thing.box(
        (0, depth, height / 2), (length, 0.02, height / 2), frame._replace(holes=dice.random())
    )
    for x in (-length, length):
        for y in (-depth, depth):
            thing.post(x, y, height, 0.05, frame)
    return thing


def wall(dice: Dice, half_length: float, height: float) -> Thing:
    """An inside wall, with pilasters, doorways and panes."""
    thing, plaster = Thing(), Material(ids.BUILDING, dice.uniform(0.2, 0.6))
    start = -half_length
    while start < half_length:
        half = min(dice.uniform(0.5, 5), (half_length - start) / 2 + 0.01)
        bottom = 2.1 if half < 1.2 and dice.chance(0.6) else -0.2
        surface = plaster._replace(holes=0.85) if dice.chance(0.12) else plaster
        size = (half, dice.choice([0.06, 0.06, 0.2]), (height - bottom) / 2)
        thing.box((start + half, 0, (height + bottom) / 2), size, surface)
        start += 2 * half
    return thing


def door(dice: Dice) -> Thing:
    """An open door, in a wall that runs along y."""
    thing, swing, half = Thing(), dice.uniform(-1.4, 1.4), dice.uniform(0.35, 0.5)
    centre = (half * np.cos(swing), half * np.sin(swing), 1.03)
    thing.add(Shape.BOX, centre, (half, 0.02, 1.02), Material(ids.BUILDING), swing)
    return thing


def pillar(dice: Dice, height: float) -> Thing:
    thing, half = Thing(), dice.uniform(0.1, 0.4)
    shape = dice.choice([Shape.BOX, Shape.CYLINDER])
    thing.add(shape, (0, 0, height / 2), (half, half, height / 2), Material(ids.BUILDING))
    return thing


def ramp(dice: Dice) -> Thing:
    """A ramp up to a platform. Both are labelled as road, because a robot can drive on them."""
    thing, concrete = Thing(), Material(ids.ROAD, 0.3)
    length, width, slope = dice.uniform(1.5, 3), dice.uniform(0.8, 2), dice.uniform(0.06, 0.18)
    rise = 2 * length * np.sin(slope)
    thing.box((-length, 0, rise / 2 - 0.3), (length, width, 0.3), concrete, pitch=-slope)
    thing.box((1, 0, rise - 0.5), (1.05, width, 0.5), concrete)
    return thing


def stairs(dice: Dice) -> Thing:
    thing, width = Thing(), dice.uniform(0.5, 2)
    for step in range(1, dice.randint(4, 12)):
        centre = (0.28 * step - 1.5, 0, 0.085 * step)
        thing.box(centre, (0.14, width, 0.085 * step), Material(ids.BUILDING))
    return thing
