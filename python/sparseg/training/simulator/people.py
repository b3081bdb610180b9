"""People, as jointed figures in random poses."""

import math
from dataclasses import dataclass, replace

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.solids import Material, Shape, Thing, Vector

THIGH, SHIN, TORSO, UPPER_ARM, FOREARM = 0.44, 0.46, 0.52, 0.29, 0.33
Limb = tuple[float, float]


@dataclass
class Pose:
    """A body's joint angles, in radians.

    Each limb has two bones, whose angles are measured forwards from straight down. `lean` is the
    torso's forward lean.
    """

    lean: float
    legs: tuple[Limb, Limb]
    arms: tuple[Limb, Limb]


def standing(dice: Dice) -> Pose:
    def arm() -> Limb:
        return dice.gauss(0, 0.2), dice.uniform(0, 2.4) if dice.chance(0.4) else 0.15

    shift = dice.gauss(0, 0.08)
    return Pose(dice.gauss(0.02, 0.05), ((shift, shift), (-shift, -shift)), (arm(), arm()))


def walking(dice: Dice) -> Pose:
    stride, knee, elbow = dice.uniform(-0.48, 0.48), dice.uniform(0, 0.6), dice.uniform(0.1, 1.2)
    legs = [(swing + 0.1, swing - (knee if swing < 0 else 0)) for swing in (stride, -stride)]
    arms = (-stride, elbow - stride), (stride, elbow + stride)
    return Pose(dice.uniform(0, 0.2), (legs[0], legs[1]), arms)


def gesturing(dice: Dice) -> Pose:
    """Reaching, carrying, waving or pointing."""
    swings = [dice.uniform(0, 2.8) for _ in range(2)]
    left, right = [(swing, swing + dice.uniform(0, 1.3)) for swing in swings]
    return replace(dice.choice([standing, walking])(dice), arms=(left, right))


def bending(dice: Dice) -> Pose:
    arm = dice.uniform(0, 0.6), dice.uniform(0.2, 1)
    return Pose(dice.uniform(0.5, 1.4), ((0.3, -0.1), (0.1, -0.2)), (arm, arm))


def crouching(dice: Dice) -> Pose:
    squat, kneel = (dice.uniform(1.3, 1.9), dice.uniform(-0.9, -0.5)), (0.4, -1.55)
    arm = dice.uniform(0.2, 0.8), dice.uniform(0.6, 1.7)
    return Pose(dice.uniform(0.2, 0.8), (squat, dice.choice([squat, kneel])), (arm, arm))


def seated(dice: Dice) -> Pose:
    legs = (1.5, dice.gauss(0.1, 0.3)), (1.5, dice.gauss(0.1, 0.3))
    return Pose(dice.uniform(-0.2, 0.4), legs, ((0.2, 1.3), (0.3, dice.uniform(1, 2.4))))


def on_the_ground(dice: Dice) -> Pose:
    knee = dice.uniform(0, 0.8)
    leg = 1.57 + knee, 1.57 - knee
    return Pose(dice.uniform(-0.4, 0.4), (leg, leg), ((0.3, 1.2), (dice.uniform(-0.5, 0.5), 0.4)))


def lying(dice: Dice) -> Pose:
    knee, arm = dice.uniform(0, 0.8) ** 2, dice.choice([1.57, 1.57, -1.57])
    return Pose(-1.57, ((1.57 + knee, 1.57 - knee), (1.57, 1.57)), ((1.57, 1.7), (arm, arm)))


def pedalling(dice: Dice) -> Pose:
    crank = dice.uniform(-0.35, 0.35)
    legs = (0.85 + crank, -0.2 - crank / 2), (0.85 - crank, -0.2 + crank / 2)
    return Pose(dice.uniform(0.05, 0.8), legs, ((0.6, 1.1), (0.6, 1.1)))


def _reach(start: Vector, length: float, swing: float, outwards: float = 0.0) -> Vector:
    x, y, z = start
    return x + length * math.sin(swing), y + outwards, z - length * math.cos(swing)


def add_figure(
    thing: Thing, dice: Dice, pose: Pose, label: int, scale: float, hip: Vector | None = None
) -> None:
    """Adds a person to `thing`. If `hip` gives no position, the figure rests on the ground."""
    girth = dice.uniform(0.9, 1.4) * scale**0.7
    cloth = Material(label, dice.uniform(0.1, 0.5), roughness=dice.uniform(0.005, 0.02))
    trousers = cloth._replace(
        reflectivity=dice.uniform(0.05, 0.45), holes=dice.uniform(0, 0.4) ** 2
    )
    if hip is None:
        drops = [THIGH * math.cos(a) + max(SHIN * math.cos(b), 0) for a, b in pose.legs]
        hip = (0, 0, max(max(drops) * scale + 0.03, 0.13 * girth))
    upwards = math.pi - pose.lean
    neck = _reach(hip, TORSO * scale, upwards)
    chest, head = _reach(hip, 0.27 * scale, upwards), _reach(neck, 0.16 * scale, upwards)
    torso = (0.125 * girth, 0.175 * girth, 0.33 * scale)
    thing.add(Shape.ROUNDED_BOX, chest, torso, cloth, pitch=pose.lean)
    thing.ellipsoid(head, (0.105, 0.09, 0.125), cloth._replace(holes=dice.uniform(0, 0.3)))
    for side, leg, arm in zip((-1, 1), pose.legs, pose.arms, strict=True):
        top, apart = (hip[0], hip[1] + side * 0.085 * girth, hip[2]), side * dice.uniform(0, 0.05)
        knee = _reach(top, THIGH * scale, leg[0], apart)
        ankle = _reach(knee, SHIN * scale, leg[1], apart)
        thing.rod(top, knee, 0.078 * girth, trousers)
        thing.rod(knee, ankle, 0.056 * girth, trousers)
        thing.ellipsoid((ankle[0] + 0.06, ankle[1], ankle[2] + 0.02), (0.13, 0.05, 0.05), trousers)
        shoulder = (neck[0], neck[1] + side * 0.18 * girth, neck[2] - 0.04)
        elbow = _reach(shoulder, UPPER_ARM * scale, arm[0], side * dice.uniform(0.02, 0.09))
        hand = _reach(elbow, FOREARM * scale, arm[1], side * dice.uniform(-0.08, 0.04))
        thing.rod(shoulder, elbow, 0.048 * girth, cloth)
        thing.rod(elbow, hand, 0.04 * girth, cloth)
        if dice.chance(0.1):
            thing.rounded((hand[0], hand[1], max(hand[2] - 0.2, 0.2)), (0.18, 0.07, 0.17), cloth)
    if abs(pose.lean) < 0.9 and dice.chance(0.25):
        thing.rounded((chest[0] - 0.2 * girth, chest[1], chest[2]), (0.1, 0.15, 0.22), trousers)
    if hip[2] > 0.7 and label == ids.PERSON and dice.chance(0.2):
        coat = (0.16 * girth, 0.2 * girth, dice.uniform(0.15, 0.3))
        thing.add(Shape.CYLINDER, (hip[0], hip[1], hip[2] - coat[2] / 2), coat, cloth)


def add_belongings(thing: Thing, dice: Dice, height: float, cloth: Material) -> None:
    """Adds a rucksack, a bag or a skirt at random, for a figure that stands at the origin."""
    if dice.chance(0.15):
        thing.rounded((-0.2, 0, 0.7 * height), (0.1, 0.15, 0.22), cloth)
    if dice.chance(0.15):
        at = (0, dice.sign() * 0.28, dice.uniform(0.2, 0.55) * height)
        thing.rounded(at, (0.18, 0.07, 0.17), cloth)
    if dice.chance(0.12):
        half = dice.uniform(0.08, 0.22) * height
        thing.add(Shape.CYLINDER, (0, 0, 0.56 * height - half), (0.18, 0.22, half), cloth)


def person(dice: Dice) -> Thing:
    poses = {walking: 50, standing: 28, bending: 3, crouching: 5, on_the_ground: 3, lying: 6}
    pose = dice.choices(list(poses), list(poses.values()))[0](dice)
    thing = Thing()
    scale = dice.uniform(0.55, 0.85) if dice.chance(0.1) else dice.uniform(0.88, 1.1)
    add_figure(thing, dice, pose, ids.PERSON, scale)
    return thing


def lying_person(dice: Dice) -> Thing:
    thing = Thing()
    add_figure(thing, dice, lying(dice), ids.PERSON, dice.uniform(0.88, 1.1))
    return thing
