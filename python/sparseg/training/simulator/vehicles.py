"""Cars, lorries and two-wheelers, with or without a rider."""

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.people import Pose, add_figure, pedalling, standing
from sparseg.training.simulator.solids import Material, Thing


def paint_of(dice: Dice, label: int) -> Material:
    """Returns a vehicle's paint. Dark paint gives weak returns, and often none."""
    return Material(label, dice.uniform(0, 0.6) ** 2, roughness=0.02, lost=dice.random() ** 4 * 0.6)


def _add_wheels(thing: Thing, axles: list[float], width: float, radius: float, label: int) -> None:
    for x in axles:
        for side in (-1, 1):
            thing.wheel(x, side * (width - 0.11), radius, 0.22, Material(label, 0.05))


def car(dice: Dice) -> Thing:
    """A saloon, a hatchback, an SUV or a small van. `length` and `width` are half sizes."""
    thing, paint = Thing(), paint_of(dice, ids.CAR)
    length, width = dice.uniform(1.75, 2.5), dice.uniform(0.82, 0.98)
    roof = dice.uniform(1.38, 1.6) if dice.chance(0.6) else dice.uniform(1.6, 2.05)
    sill, waist = dice.uniform(0.17, 0.3), roof * dice.uniform(0.56, 0.64)
    thing.rounded((0, 0, (sill + waist) / 2), (length, width, (waist - sill) / 2), paint)
    front = length * dice.uniform(0.42, 0.62)
    back = -length * (0.97 if dice.chance(0.65) else 0.68)
    middle, cabin, rise = (front + back) / 2, (front - back) / 2, roof - waist
    glass = paint._replace(holes=dice.uniform(0.2, 0.8), lost=0.65)
    thing.rounded((middle, 0, waist), (cabin, width * 0.92, rise), glass)
    thing.rounded((middle - 0.1, 0, roof - 0.05), (cabin * 0.66, width * 0.72, 0.05), paint)
    seats = Material(ids.CAR, 0.05, free_path=0.9)
    thing.box((middle, 0, waist + 0.12), (cabin * 0.6, width * 0.7, 0.2), seats)
    for side in (-1, 1):
        for foot, top in ((front, front - 0.6), (middle, middle), (back + 0.1, back + 0.4)):
            pillar = (foot, side * width * 0.88, waist), (top, side * width * 0.7, roof - 0.06)
            thing.rod(*pillar, 0.05, paint)
        thing.ellipsoid(
            (front - 0.3, side * (width + 0.07), waist + 0.05), (0.05, 0.1, 0.06), paint
        )
        thing.box((side * length, 0, 0.5), (0.01, 0.25, 0.06), Material(ids.CAR, 0.9))
    _add_wheels(thing, [-0.6 * length, 0.62 * length], width, dice.uniform(0.3, 0.37), ids.CAR)
    return thing


def lorry(dice: Dice) -> Thing:
    thing, paint = Thing(), paint_of(dice, ids.TRUCK)._replace(roughness=0.01, lost=0)
    length, width = dice.uniform(2.7, 5.5), dice.uniform(1.0, 1.27)
    cab, bed = dice.uniform(2.0, 3.2), dice.uniform(0.7, 1.15)
    top = dice.uniform(2.6, 4.0) if dice.chance(0.7) else bed + 0.5
    thing.rounded((length - 0.9, 0, 0.2 + cab * 0.3), (0.9, width, cab * 0.3 - 0.15), paint)
    thing.rounded((length - 1, 0, cab * 0.75), (0.8, width, cab / 4), paint._replace(holes=0.45))
    thing.box((-1, 0, (top + bed) / 2), (length - 1, width, (top - bed) / 2), paint)
    chassis = Material(ids.TRUCK, 0.08, free_path=0.3)
    thing.box((0, 0, bed - 0.25), (length - 0.1, width * 0.85, 0.25), chassis)
    _add_wheels(thing, [-0.6 * length, length - 1.1], width, 0.46, ids.TRUCK)
    return thing


def coach(dice: Dice) -> Thing:
    """A bus or a high van. SemanticKITTI counts a van with a body in one piece as a car."""
    is_bus = dice.chance(0.4)
    label = ids.BUS if is_bus else ids.CAR
    thing, paint = Thing(), paint_of(dice, label)._replace(lost=0)
    length = dice.uniform(4.5, 6) if is_bus else dice.uniform(2.4, 3.4)
    width, roof = (1.27, dice.uniform(2.9, 3.5)) if is_bus else (1.03, dice.uniform(2.2, 2.8))
    thing.rounded((0, 0, 0.85), (length, width, 0.55), paint)
    windows = paint._replace(holes=dice.uniform(0.3, 0.7) if is_bus else dice.uniform(0, 0.2))
    thing.box((-0.25, 0, roof / 2 + 0.4), (length - 0.35, width - 0.04, roof / 2 - 0.7), windows)
    thing.rounded((-0.2, 0, roof - 0.25), (length - 0.25, width, 0.25), paint)
    _add_wheels(thing, [-0.55 * length, 0.65 * length], width, 0.4, label)
    return thing


def trailer(dice: Dice) -> Thing:
    """A caravan, or an open or closed trailer. It has a drawbar and no bonnet."""
    thing, paint = Thing(), paint_of(dice, ids.OTHER_VEHICLE)._replace(roughness=0.008, lost=0)
    is_caravan = dice.chance(0.45)
    length = dice.uniform(1.9, 3.2) if is_caravan else dice.uniform(0.9, 2.2)
    width = dice.uniform(1, 1.25) if is_caravan else dice.uniform(0.6, 1)
    bed = dice.uniform(0.35, 0.55)
    top = dice.uniform(2.4, 2.7) if is_caravan else bed + dice.log_uniform(0.3, 2)
    body = (0, 0, (top + bed) / 2), (length, width, (top - bed) / 2), paint
    if is_caravan:
        thing.rounded(*body)
    else:
        thing.box(*body)
    hitch = (length + dice.uniform(0.8, 1.3), 0, bed)
    for side in (-1, 1):
        thing.rod((length, side * width / 2, bed), hitch, 0.04, paint)
    thing.post(hitch[0] - 0.3, 0.1, bed + 0.25, 0.04, paint)
    axles = dice.choice([[-0.1], [-0.45, 0.3]])
    _add_wheels(thing, axles, width + 0.2 * (not is_caravan), 0.3, ids.OTHER_VEHICLE)
    return thing


def _bicycle(dice: Dice, label: int) -> Thing:
    thing, frame = Thing(), Material(label, dice.uniform(0.05, 0.35))
    for x in (-0.54, 0.54):
        thing.wheel(x, 0, 0.34, 0.04, frame._replace(holes=dice.uniform(0.5, 0.8)))
    crank, saddle, stem = (-0.08, 0, 0.3), (-0.25, 0, 0.92), (0.38, 0, 1.0)
    back, front = (-0.54, 0, 0.34), (0.54, 0, 0.34)
    handlebar = (0.38, -0.3, 1.04), (0.38, 0.3, 1.04)
    tubes = [(crank, saddle), (crank, stem), (saddle, stem), (back, saddle), (front, stem)]
    for start, end in [*tubes, handlebar]:
        thing.rod(start, end, 0.022, frame)
    thing.ellipsoid(saddle, (0.14, 0.08, 0.04), frame)
    if dice.chance(0.3):
        thing.rounded((dice.sign() * 0.58, 0, 0.8), (0.18, 0.16, 0.12), frame._replace(holes=0.3))
    return thing


def _motorcycle(dice: Dice, label: int) -> Thing:
    thing, paint = Thing(), paint_of(dice, label)._replace(roughness=0.05)
    radius = dice.uniform(0.22, 0.32)
    for x in (-0.68, 0.68):
        thing.wheel(x, 0, radius, 0.13, Material(label, 0.05, holes=0.15))
    thing.ellipsoid((-0.15, 0, 0.56), (0.8, dice.uniform(0.18, 0.28), 0.3), paint)
    thing.ellipsoid((0.5, 0, 0.8), (0.2, dice.uniform(0.1, 0.25), dice.uniform(0.25, 0.45)), paint)
    thing.rod((0.4, -0.35, 1.05), (0.4, 0.35, 1.05), 0.03, paint)
    if dice.chance(0.35):
        thing.rounded((-0.8, 0, 1.0), (0.2, 0.22, 0.15), paint)
    return thing


def parked_two_wheeler(dice: Dice) -> Thing:
    return _bicycle(dice, ids.BICYCLE) if dice.chance(0.7) else _motorcycle(dice, ids.MOTORCYCLE)


def rider(dice: Dice) -> Thing:
    scale = dice.uniform(0.88, 1.08)
    if dice.chance(0.7):
        thing = _bicycle(dice, ids.BICYCLIST)
        add_figure(thing, dice, pedalling(dice), ids.BICYCLIST, scale, hip=(-0.25, 0, 0.99))
    elif dice.chance(0.75):
        thing = _motorcycle(dice, ids.MOTORCYCLIST)
        astride = Pose(dice.uniform(0, 0.5), ((1.3, -0.3),) * 2, ((0.7, 1.3),) * 2)
        add_figure(thing, dice, astride, ids.MOTORCYCLIST, scale, hip=(-0.2, 0, 0.88))
    else:
        thing, scooter = Thing(), Material(ids.BICYCLIST, 0.1)
        thing.box((0.05, 0, 0.1), (0.5, 0.08, 0.05), scooter)
        thing.rod((0.5, 0, 0.1), (0.38, 0, 1.15), 0.025, scooter)
        upright = Pose(0.08, standing(dice).legs, ((0.3, 1.2),) * 2)
        add_figure(thing, dice, upright, ids.BICYCLIST, scale, hip=(-0.05, 0, 0.16 + 0.9 * scale))
    return thing
