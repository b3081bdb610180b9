"""Hazards for simulated drives. Each starts at x = 0, crosses the lane, and includes its ground."""

import math
from collections.abc import Callable

from sparseg.training.simulator import ids, people
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Material, Thing

Span = tuple[float, float]
GROUND, SOLID = Material(ids.ROAD), Material(ids.BUILDING)
WIDE = (-25.0, 25.0)


def block(thing: Thing, x: Span, y: Span, z: Span, material: Material = SOLID) -> Thing:
    (cx, hx), (cy, hy), (cz, hz) = (((a + b) / 2, (b - a) / 2) for a, b in (x, y, z))
    thing.box((cx, cy, cz), (hx, hy, hz), material)
    return thing


def slab(thing: Thing, x: Span, y: Span = WIDE, top: float = 0.0) -> Thing:
    return block(thing, x, y, (top - 3, top), GROUND)


def incline(thing: Thing, x: Span, start: float, grade: float) -> Thing:
    angle, run = math.atan(grade), x[1] - x[0]
    centre = (x[0] + run / 2 + math.sin(angle), 0.0, start + grade * run / 2 - math.cos(angle))
    thing.box(centre, (math.hypot(run, grade * run) / 2, WIDE[1], 1.0), GROUND, pitch=-angle)
    return thing


def level(_: Dice) -> Thing:
    return slab(Thing(), WIDE)


def pallet(dice: Dice) -> Thing:
    return block(level(dice), (0, 0.8), (-0.6, 0.6), (0, dice.uniform(0.15, 0.3)))


def bollard(dice: Dice) -> Thing:
    thing = level(dice)
    thing.post(0.05, dice.uniform(-0.2, 0.2), dice.uniform(0.6, 1.2), 0.03, SOLID)
    return thing


def rope(dice: Dice) -> Thing:
    thing, z = level(dice), dice.uniform(0.3, 1.0)
    thing.rod((0, -2, z), (0.3, 2, z), 0.012, SOLID)
    return thing


def tail_lift(dice: Dice) -> Thing:
    z = dice.uniform(0.5, 1.4)
    return block(level(dice), (0, 1.5), (-1, 1), (z, z + 0.06))


def sleeper(dice: Dice) -> Thing:
    return slab(people.lying_person(dice), WIDE)


def kerb_up(dice: Dice) -> Thing:
    return block(level(dice), (0, 25), WIDE, (0, dice.uniform(0.17, 0.3)), GROUND)


def bank(dice: Dice) -> Thing:
    return incline(level(dice), (0, 6), 0, dice.uniform(0.5, 0.9))


def ledge(dice: Dice) -> Thing:
    return slab(slab(Thing(), (-25, 0)), (0, 25), top=-dice.uniform(0.25, 1.5))


def pit(dice: Dice) -> Thing:
    length, half = dice.uniform(1, 2), dice.uniform(0.5, 1.5)
    thing = slab(slab(slab(Thing(), (-25, 0)), (length, 25)), (0, length), top=-1.5)
    return slab(slab(thing, (0, length), (half, 25)), (0, length), (-25, -half))


def slope(dice: Dice) -> Thing:
    return incline(slab(Thing(), (-25, 0)), (0, 25), 0, dice.sign() * dice.uniform(0.04, 0.13))


def crest(dice: Dice) -> Thing:
    grade = dice.uniform(0.03, 0.07)
    return incline(incline(level(dice), (0, 3), 0, grade), (3, 6), 3 * grade, -grade)


def canopy(dice: Dice) -> Thing:
    z = dice.uniform(2.3, 3)
    return block(level(dice), (0, 5), (-4, 4), (z, z + 0.2))


Maker = Callable[[Dice], Thing]
STANDING: list[Maker] = [pallet, bollard, rope, tail_lift, sleeper, kerb_up, bank]
HOLES: list[Maker] = [ledge, pit]
HARMLESS: list[Maker] = [level, slope, crest, canopy]
