"""Clouds as drivers send them, with nothing set, from a robot in a hall that is 20 m square."""

import numpy as np
import pytest

import bagging
from bagging import PERIOD, START, cloud, points_of, transforms
from stage import LEVEL, positions

HEIGHT, WALL, COLUMNS, SCANS = 0.8, 10.0, 600, 4
MOUNT = ("/tf_static", 1, transforms(("base_link", "lidar", (0, 0, HEIGHT), LEVEL)))
TURNING, DRIVING, STILL = (0.0, 1.0), (10.0, 0.0), (0.0, 0.0)
# For each driver: the time field, its type and unit, whether it counts from the epoch, and when in
# the sweep the cloud is stamped.
PRODUCERS = {
    "Velodyne": ("time", "f4", 1, False, 0.1),
    "Ouster": ("t", "u4", 1e9, False, 0),
    "Hesai": ("timestamp", "f8", 1, True, 0),
    "RoboSense": ("timestamp", "f8", 1, True, 0.1),
    "Livox": ("timestamp", "f8", 1e9, True, 0),
    "Nebula": ("time_stamp", "u4", 1e9, False, 0),
}


def turned(points, yaw):
    x, y, z = points.T
    return np.stack([np.cos(yaw) * x - np.sin(yaw) * y, np.sin(yaw) * x + np.cos(yaw) * y, z], 1)


def in_world(points, motion, seconds):
    speed, turn = np.multiply.outer(motion, np.broadcast_to(seconds, len(points)))
    return turned(points, turn) + np.stack([speed, 0 * speed, HEIGHT + 0 * speed], 1)


def sweep(motion, began):
    """The returns as measured, and their seconds since `began`."""
    share, up = np.meshgrid(np.arange(COLUMNS) / COLUMNS, np.radians(np.linspace(-15, 15, 16)))
    share, up = share.T.ravel(), up.T.ravel()
    rays = turned(np.stack([np.cos(up), 0 * up, np.sin(up)], 1), -2 * np.pi * share - 0.001)
    eyes = in_world(0 * rays, motion, began + share / 10)
    ways = in_world(rays, motion, began + share / 10) - eyes
    ranges = (np.where(ways > 0, [WALL, WALL, 99], [-WALL, -WALL, 0]) - eyes) / ways
    return rays * ranges.min(1, keepdims=True), share / 10


def poses(motion, scans=SCANS):
    for step in range(-2, 5 * scans + 3):
        stamp, (x, yaw) = START + step * PERIOD // 5, np.multiply(motion, step / 50)
        link = ("odom", "base_link", (x, 0, 0), (0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
        yield "/tf", stamp, transforms(link, stamp=stamp)


def records(points, **fields):
    return np.rec.fromarrays(
        [*points.astype("f4").T, *fields.values()], names=["x", "y", "z", *fields]
    )


def run(desk, motion, clouds, scans=SCANS):
    """Each item of `clouds` is a pair of the arrival time in seconds and the message."""
    heard = [("/points", START + round(at * 1e9), message) for at, message in clouds]
    return desk.outputs(sorted([MOUNT, *poses(motion, scans), *heard], key=lambda it: it[1]))


def wall_error(obstacles, motion):
    seconds = (bagging.stamp_of(obstacles) - START) / 1e9
    return from_the_walls(in_world(positions(points_of(obstacles)), motion, seconds))


def from_the_walls(world):
    """Measures the distance to the walls. The floor next to a wall may be an obstacle too, so it is
    left out."""
    standing = world[world[:, 2] > 0.05, :2]
    assert len(standing) > 3000
    return abs(abs(standing).max(1) - WALL).max()


@pytest.mark.parametrize("motion", [TURNING, DRIVING])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_walls_stay_in_their_place(desk, producer, motion):
    name, kind, unit, is_absolute, stamped = PRODUCERS[producer]
    clouds = []
    for began in np.arange(SCANS) / 10:
        points, seconds = sweep(motion, began)
        times = (seconds + (START / 1e9 + began if is_absolute else -stamped)) * unit
        stamp = START + round((began + stamped) * 1e9)
        clouds.append((began + 0.1, cloud(records(points, **{name: times.astype(kind)}), stamp)))
    found = run(desk, motion, clouds)
    assert max(wall_error(message, motion) for message in found["obstacles"]) < 0.1
    assert np.array_equal(positions(points_of(found["labeled"][-1])), points.astype("f4"))


@pytest.mark.parametrize("motion", [TURNING, DRIVING])
def test_with_no_odometry_sweeps_are_deskewed_by_the_estimated_motion(desk, motion):
    messages = [MOUNT]
    for scan in range(7):
        points, seconds = sweep(motion, scan / 10)
        stamp = START + scan * PERIOD
        messages.append(
            ("/points", stamp, cloud(records(points, time=seconds.astype("f4")), stamp))
        )
    found = desk.outputs(messages)
    assert wall_error(found["obstacles"][0], motion) > 0.5
    assert wall_error(found["obstacles"][-1], motion) < 0.1
    last = found["odometry"][-1]
    assert bagging.stamp_of(last) == stamp
    assert last.pose.pose.position.x == pytest.approx(0.6 * motion[0], abs=0.1)


@pytest.mark.parametrize("frame", ["lidar", "base_link", "odom"])
def test_a_cloud_that_was_deskewed_is_not_bent_again(desk, frame):
    # In the lidar's frame, sparseg has to register some scans before it can tell.
    clouds, scans = [], 7 if frame == "lidar" else SCANS
    for began in np.arange(scans) / 10:
        points, seconds = sweep(DRIVING, began)
        origin = {"lidar": (10 * began, 0, HEIGHT), "base_link": (10 * began, 0, 0), "odom": 0}
        done = records(in_world(points, DRIVING, began + seconds) - origin[frame], time=seconds)
        clouds.append((began + 0.1, cloud(done, START + round(began * 1e9), frame)))
    found = run(desk, DRIVING, clouds, scans)
    assert from_the_walls(positions(points_of(found["obstacles"][-1])) + origin[frame]) < 0.1
    assert 0 in found["grid"][-1].data and not lethal_inside(found["grid"][-1])


def test_times_that_make_no_sense_are_ignored(desk):
    points, _ = sweep(STILL, 0)
    noise = np.random.default_rng(0).uniform(0, 0.1, len(points))
    found = run(desk, DRIVING, [(0.1, cloud(records(points, time=noise), START))])
    assert wall_error(found["obstacles"][0], STILL) < 0.02


def test_wedges_are_joined_into_sweeps(desk):
    wedges = np.split(sweep(STILL, 0)[0], 4) * SCANS
    clouds = [(n / 40, cloud(records(it), START + n * PERIOD // 4)) for n, it in enumerate(wedges)]
    sizes = [message.width for message in run(desk, STILL, clouds)["labeled"]]
    assert sum(sizes) == SCANS * 16 * COLUMNS and sizes[1:-1] == [16 * COLUMNS] * (SCANS - 1)


@pytest.mark.parametrize("lag", [-200_000, 0, 200_000])
def test_two_lidars_on_one_topic_both_enter_the_map(desk, lag):
    points, seconds = sweep(STILL, 0)
    clouds = []
    for scan in range(5):
        for side, offset in [(-1, 0), (1, lag)]:
            rows = side * points[:, 0] > -0.5 * abs(points[:, 1])
            half = records(points[rows], time=seconds[rows].astype("f4"))
            clouds.append(
                (scan / 10 + 0.1 + side / 1e3, cloud(half, START + scan * PERIOD + offset))
            )
    found = run(desk, STILL, clouds, 5)
    x, _ = bagging.lethal_cells(found["grid"][-1]).T
    assert (x > WALL - 0.3).sum() > 100 and (x < 0.3 - WALL).sum() > 100
    assert found["labeled"][-1].width == clouds[0][1].width + clouds[1][1].width


def lethal_inside(grid):
    return sum(max(abs(x), abs(y)) < WALL - 0.5 for x, y in bagging.lethal_cells(grid))


def test_a_dual_return_twin_is_no_second_witness(desk):
    points = sweep(STILL, 0)[0]
    rainy = points.copy()
    rainy[::211] *= 0.4
    single, dual = (
        lethal_inside(run(desk, STILL, [(0.1, cloud(records(it), START))])["grid"][0])
        for it in (rainy, rainy.repeat(2, 0))
    )
    assert dual <= single < 10


def test_a_tag_of_noise_does_not_hide_a_wall(desk):
    points = sweep(STILL, 0)[0]
    tagged = records(points, tag=np.full(len(points), 0b0101, "u1"))
    found = run(desk, STILL, [(0.1, cloud(tagged, START))])
    assert wall_error(found["obstacles"][0], STILL) < 0.02


@pytest.mark.parametrize("blinded", [lambda it: it * np.nan, lambda it: it * 0, lambda it: it[:0]])
def test_a_blind_lidar_gives_no_all_clear(desk, blinded):
    points = sweep(STILL, 0)[0]
    scans = [points] * 3 + [blinded(points)] * 50
    clouds = [(n / 10, cloud(records(it), START + n * PERIOD)) for n, it in enumerate(scans)]
    found = run(desk, STILL, clouds, len(scans))
    assert [len(found[name]) for name in ("obstacles", "ground", "occupied")] == [3, 3, 3]
    assert 0 in found["grid"][2].data and set(found["grid"][-1].data) == {-1, 100}


def test_occupied_has_the_lethal_cells(desk):
    found = run(desk, STILL, [(0.1, cloud(records(sweep(STILL, 0)[0]), START))])
    (grid,), (occupied,) = found["grid"], found["occupied"]
    assert occupied.header == grid.header and grid.header.frame_id == "odom"
    expected = [(x, y, 0.25) for x, y in bagging.lethal_cells(grid)]
    np.testing.assert_allclose(positions(points_of(occupied)), expected, atol=0.01)
