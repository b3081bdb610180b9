"""Off-road places: rough ground with tall grass, bushes and rocks."""

from functools import partial

from sparseg.training.simulator import ids, plants, thin, vehicles
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Ground, Side
from sparseg.training.simulator.scene import Scene
from sparseg.training.simulator.solids import Material, Shape, Thing
from sparseg.training.simulator.streets import Roadside, lay_land


def wild_ground(dice: Dice) -> Ground:
    half_width = dice.uniform(0.5, 2)
    left, right = [
        Side(half_width, kerb_height=dice.uniform(-0.05, 0.1), bank_slope=dice.gauss(0, 0.1))
        for _ in range(2)
    ]
    ground = lay_land(dice, Ground(left, right, ids.TERRAIN, bend=dice.gauss(0, 0.01)), hills=1.5)
    ground.slope = dice.gauss(0, 0.03), dice.gauss(0, 0.03)
    ground.unevenness, ground.roughness = dice.uniform(0.02, 0.2), dice.uniform(0.01, 0.08)
    ground.tall_grass_height = dice.uniform(0.15, 0.7) * dice.chance(0.8)
    return ground


def rock(dice: Dice) -> Thing:
    """A boulder, a stump or a log."""
    thing, stone = Thing(), Material(ids.OTHER_OBJECT, dice.uniform(0.1, 0.5), roughness=0.04)
    size = dice.log_uniform(0.25, 1.8), dice.log_uniform(0.2, 0.7), dice.log_uniform(0.25, 0.7)
    shape = dice.choice([Shape.ELLIPSOID, Shape.ROUNDED_BOX])
    thing.add(shape, (0, 0, 0.5 * size[2]), size, stone, pitch=dice.gauss(0, 0.2))
    return thing


def fill_wilds(scene: Scene) -> None:
    dice = scene.dice
    for sign in (1, -1):
        roadside = Roadside(scene, sign)
        roadside.add_traffic(cars=0, riders=0.3, walkers=3)
        roadside.scatter(vehicles.car, 0.5, 2, 20, 2)
        roadside.scatter(rock, 4, 0, 15, 0.8)
        roadside.scatter(thin.twigs, 5, 0.3, 15, 0.5)
        roadside.scatter(thin.wires, 1, 1, 15, 1)
        thicket = partial(plants.undergrowth, half_length=2.0, tallest=dice.uniform(0.8, 2.5))
        roadside.scatter(thicket, 4, 2, 25, 1.5)
        roadside.add_greenery(dice.log_uniform(0.1, 2.5))
