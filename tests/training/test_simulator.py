"""Compares the simulator with geometry that is computed in other ways."""

import math

import numpy as np
import pytest

from sparseg.training.simulator import ids
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Floor
from sparseg.training.simulator.people import lying_person, person
from sparseg.training.simulator.places import PLACES, kitti_sensor, simulate
from sparseg.training.simulator.raycast import BEAM_RADIUS, MISSED, cast
from sparseg.training.simulator.scene import Scene
from sparseg.training.simulator.solids import Material, Shape, Thing
from sparseg.training.simulator.streets import street_ground


def is_inside(shape, unit):
    squares = unit**2
    limits = {
        Shape.BOX: True,
        Shape.CYLINDER: squares[..., :2].sum(-1) <= 1,
        Shape.ELLIPSOID: squares.sum(-1) <= 1,
        Shape.ROUNDED_BOX: squares.sum(-1) <= 1.75,
    }
    return (squares.max(-1) <= 1) & limits[shape]


@pytest.mark.parametrize("seed", range(12))
def test_rays_stop_where_small_steps_first_enter_a_solid(seed):
    rng, shape = np.random.default_rng(seed), Shape(seed % 4)
    # The solid is behind the sensor, where azimuths wrap around, or above it.
    centre = np.array([-4, 0, 0] if seed % 2 else [0.3, 0, 3]) + rng.normal(0, 0.3, 3)
    half, (yaw, pitch) = rng.uniform(0.3, 1.2, 3), rng.uniform(-3, 3, 2)
    thing = Thing()
    thing.add(shape, tuple(centre), tuple(half), Material(1), yaw, pitch)
    rays = centre + rng.normal(0, 1, (400, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    limits = np.full(400, 9, "f4")
    ranges, struck = cast(rays.T.astype("f4"), limits, thing.placed((0, 0, 0), 0), rng)

    (a, b), (c, d) = np.cos([yaw, pitch]), np.sin([yaw, pitch])
    turn = np.array([[a, -c, 0], [c, a, 0], [0, 0, 1]]) @ [[b, 0, d], [0, 1, 0], [-d, 0, b]]
    steps = np.arange(0, 9, 0.002)
    swollen = half + BEAM_RADIUS * np.linalg.norm(centre)
    inside = is_inside(shape, (rays[:, None] * steps[:, None] - centre) @ turn / swollen)
    hits = inside.any(1)
    assert hits.sum() > 20 and (hits != (struck != MISSED)).sum() <= 1
    np.testing.assert_allclose(ranges[hits], steps[inside.argmax(1)][hits], atol=0.003)


def test_ground_returns_lie_on_the_ground():
    for seed in range(5):
        ground, rays = street_ground(Dice(seed)), kitti_sensor(90).rays()
        origin = np.array([0, 0, ground.height_at(0, 0) + 1.73], "f4")
        ranges, labels = ground.cast(origin, rays)
        x, y, z = (origin[:, None] + rays * ranges)[:, labels != ids.UNKNOWN]
        # The other 5% may be on the faces of kerbs, where the height is not well defined.
        assert np.quantile(np.abs(z - ground.surface(x, y)[0]), 0.95) < 0.01


@pytest.mark.parametrize("place", PLACES)
def test_a_seed_fixes_the_scan_and_every_place_has_ground_and_people(place):
    scans = [simulate(seed, place, kitti_sensor(200)) for seed in (1, 1, 2, 3)]
    assert scans[0].points.tobytes() == scans[1].points.tobytes() != scans[2].points.tobytes()
    seen = set(np.concatenate([scan.ids for scan in scans]))
    ground = {ids.TERRAIN} if place == "off-road" else {ids.ROAD, ids.SIDEWALK}
    assert ids.PERSON in seen and seen & ground
    for scan in scans:
        assert np.isfinite(scan.points).all() and scan.instances[scan.ids == ids.PERSON].all()


def test_random_sensors_span_the_mounts_and_keep_to_their_view():
    scans = [simulate(seed, view=1.0) for seed in range(40)]
    heights = [scan.sensor_height for scan in scans]
    assert 0.2 <= min(heights) < 0.6 and 2.2 < max(heights) <= 2.5
    for x, y, *_ in (scan.points.T for scan in scans):
        assert (np.abs(np.arctan2(y, x)) < 0.501).all()


def test_people_stand_crouch_and_lie_on_the_ground():
    figures = [person(Dice(seed)).placed((0, 0, 0), math.pi)["centre"][:, 2] for seed in range(300)]
    tops = np.array([centres.max() for centres in figures])
    assert (tops < 0.5).any() and ((tops > 0.7) & (tops < 1.2)).any() and 1.7 < tops.max() < 2
    assert max(centres.min() for centres in figures) < 0.2


@pytest.mark.parametrize(("crate_y", "stays"), [(0.3, False), (2.0, True)])
def test_nobody_lies_inside_furniture(crate_y, stays):
    crate = Thing()
    crate.box((0, 0, 0.3), (0.4, 0.4, 0.3), Material(ids.OTHER_OBJECT))
    scene = Scene(Dice(0), Floor(), kitti_sensor(300), (0, 0), 0, math.tau)
    scene.build(lying_person, (6, 0), 0, 1)
    scene.build(lambda _: crate, (6, crate_y), 0, 1)
    seen = scene.scan().ids
    assert ids.PERSON in seen and (ids.OTHER_OBJECT in seen) == stays


@pytest.mark.parametrize(("wall_x", "stays"), [(6.1, False), (8.0, True)])
def test_nobody_lies_through_a_thin_wall(wall_x, stays):
    wall = Thing()
    wall.box((0, 0, 1), (0.01, 3, 1), Material(ids.BUILDING))
    scene = Scene(Dice(0), Floor(), kitti_sensor(300), (0, 0), 0, math.tau)
    scene.build(lying_person, (6, 0), 0, 1)
    scene.build(lambda _: wall, (wall_x, 0), 0, 1)
    seen = scene.scan().ids
    assert ids.BUILDING in seen and (ids.PERSON in seen) == stays
