"""Labels are about as good as with no intensity and the true mount, or `check` says why not."""

import json
import re

import numpy as np

import bagging
import stage
from bagging import PERIOD, START, cloud, records, scan
from sparseg.training.simulator.places import simulate
from sparseg.training.simulator.sensors import Sensor, spinning

UNSTEADY = ["-p", "steady_labels:=false"]
SUITS = "suits the model"


def changed(points, **fields):
    points = points.copy()
    for name, values in fields.items():
        points[name] = values
    return points


def recording(desk, *scans):
    stamps = [START + index * PERIOD for index in range(len(scans))]
    messages = [("/p", at, cloud(points, at)) for at, points in zip(stamps, scans, strict=True)]
    return bagging.write(desk / f"bag{len(list(desk.folder.iterdir()))}", messages)


def problems(desk, source, *flags):
    printed = desk.run("check", source, *flags).stdout
    found = [line for line in printed.splitlines() if line.startswith("Problem")]
    assert (SUITS in printed) == (not found)
    desk.run("check", source, "--strict", *flags, status=int(bool(found)))
    return " ".join(found)


def test_odd_intensity_gives_the_labels_of_none(desk):
    points = scan(0)
    ranges, true = np.linalg.norm(stage.positions(points), axis=1), points["intensity"]
    without = desk.labels(recording(desk, points), "-p", "sensor.intensity_field:=none")
    assert without != desk.labels(recording(desk, points))
    for values in (np.exp(-0.004 * ranges), true / 100, true * 100, true * 20 / ranges**2, 0.3):
        assert desk.labels(recording(desk, changed(points, intensity=values))) == without


def test_a_poor_first_cloud_decides_nothing(desk):
    points = changed(scan(0), intensity=scan(0)["intensity"] * 255)
    (expected,) = desk.labels(recording(desk, points)).values()
    wedge = points[abs(np.arctan2(points["y"], points["x"]) - 1.5) < 0.13]
    for first in (changed(points[:1], intensity=0.1), wedge, points[:450]):
        labels = list(desk.labels(recording(desk, first, *[points] * 4), *UNSTEADY).values())
        assert labels[-1] == expected


def test_a_driver_that_restarts_with_another_scale_or_origin_is_measured_again(desk):
    points = scan(0)
    for later in (
        changed(points, intensity=points["intensity"] * 255),
        changed(points, z=points["z"] + 1.5),
    ):
        (expected,) = desk.labels(recording(desk, later)).values()
        labels = desk.labels(recording(desk, points, *[later] * 4), *UNSTEADY)
        assert list(labels.values())[-1] == expected


def test_intensity_is_found_under_its_other_names(desk):
    points = scan(0)
    expected = desk.labels(recording(desk, points))
    columns = [points[name] for name in ("x", "y", "z", "intensity")]
    for names, more in [
        ("Intensity", []),
        ("scalar_intensity", []),
        ("reflectivity,intensity", [0 * points["x"]]),
    ]:
        renamed = np.rec.fromarrays(columns + more, names=f"x,y,z,{names}")
        assert desk.labels(recording(desk, renamed)) == expected


def test_a_lasting_change_of_the_mount_is_followed(desk):
    points = scan(0)
    x, z = points["x"], points["z"]
    for later in (
        changed(points, x=0.966 * x - 0.259 * z, z=0.259 * x + 0.966 * z),
        changed(points, z=z - 1),
    ):
        (expected,) = desk.labels(recording(desk, later)).values()
        labels = desk.labels(recording(desk, points, *[later] * 31), *UNSTEADY)
        assert list(labels.values())[-1] == expected


def test_map_coordinates_are_a_problem(desk):
    bag = recording(desk, scan(0), changed(scan(0), x=scan(0)["x"] + 300))
    assert "map coordinates" in problems(desk, bag)
    assert "map coordinates" in json.loads(desk.run("eval", bag, "--json").stdout)["warnings"][0]


def test_the_own_roof_is_not_the_ground(desk):
    points = stage.view(0)[0]
    x, y = np.random.default_rng(0).uniform((-6, -1.2), (6, 1.2), (20_000, 2)).T
    roof = changed(points[:20_000], x=x, y=y, z=-0.5)
    bag = recording(desk, np.concatenate([changed(points, z=points["z"] - 1.9), roof]))
    assert re.search(r"3\.6\d+ m", desk.run("check", bag).stdout)
    assert not problems(desk, bag, "-p", "sensor.height:=3.63")


def test_a_room_is_no_problem(desk):
    pattern = spinning(np.linspace(-15, 15, 16), 900, np.random.default_rng(0))
    assert not problems(desk, recording(desk, records(simulate(0, "room", Sensor(pattern, 0.6)))))


def test_lidars_on_two_clocks_are_a_problem_and_both_are_labelled(desk):
    messages = [
        (f"/{name}", START + n * PERIOD + lag, cloud(scan(0), START + n * PERIOD - offset))
        for n in range(4)
        for name, lag, offset in [("front", 0, 0), ("rear", 4_000_000, 4000 * 10**9)]
    ]
    bag, inputs = bagging.write(desk / "bag", messages), ["-p", "inputs:=[front, rear]"]
    assert "nothing is fused" in problems(desk, bag, *inputs)
    assert len(desk.labels(bag, *inputs, says="s apart")) == 8


def test_one_lidars_transform_in_millimetres_costs_the_other_nothing(desk):
    mounts = [("base", name, (0, 0, z), stage.LEVEL) for name, z in [("a", 1.73), ("b", 1730)]]
    scans = [(f"/{name}", START, cloud(scan(0), START, name)) for name in "ab"]
    bag = bagging.write(desk / "bag", [("/tf_static", 1, bagging.transforms(*mounts)), *scans])
    flags = ["-p", "inputs:=[a, b]", "-p", "ground_frame:=base"]
    assert list(desk.labels(bag, *flags, says='"b"')) == ["a/000000"]


def test_each_robot_of_a_bag_has_its_own_transforms(desk):
    def mount(robot, z):
        return (
            f"/{robot}/tf_static",
            1,
            bagging.transforms(("base", "lidar", (0, 0, z), stage.LEVEL)),
        )

    points = ("/a/points", START, cloud(scan(0), START))
    bag = bagging.write(desk / "bag", [mount("a", 1.73), mount("b", 0.3), points])
    expected = desk.labels(bag, "-p", "sensor.height:=1.73")
    assert desk.labels(bag, "-p", "ground_frame:=base") == expected


def test_the_level_rings_of_a_lidar_on_a_desk_are_not_the_floor(desk, shared):
    scan = shared / "recordings/velodyne_vlp16_nebula.pcd"
    assert "no ground found" in desk.run("check", scan, "--strict", status=1).stdout
    desk.run("segment", scan, "-o", "out.mcap", "--outputs", "grid")
    ((_, grid),) = bagging.read(desk / "out.mcap")["/sparseg/output/grid"]
    assert set(grid.data) == {-1, 100}


def test_no_false_alarm_outdoors(desk, shared):
    for source in [shared / "semantickitti", *sorted(shared.glob("pandaset/0*"))]:
        assert not problems(desk, source), source
