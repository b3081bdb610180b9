"""Obstacles, objects and the grid, in bags as `rosbags` reads them."""

import json
import runpy

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import bagging
import stage
from bagging import START, cloud, points_of
from stage import positions

ODOM = ["-p", "odom_frame:=odom"]
CLOUDS = ["obstacles", "ground", "static"]
both_models = pytest.mark.parametrize("model", ["semantickitti", "open"])


def outputs(desk, messages, *flags):
    """Each output's messages, by its last word."""
    name = str(len(list(desk.folder.iterdir())))
    bag = bagging.write(desk / name, messages)
    desk.run("segment", bag, "-o", f"{name}.mcap", "--outputs", "all", *flags)
    topics = bagging.read(desk / f"{name}.mcap").items()
    return {name.split("/output/")[-1]: [message for _, message in all] for name, all in topics}


@both_models
def test_a_parked_car_and_a_walker_are_tracked_in_the_world(desk, model):
    flags = ["-p", f"model:={model}", "-p", "output.object_ids:=true"]
    found = outputs(desk, stage.drive(8), *ODOM, *flags)
    assert {len(found[name]) for name in ("objects", "tracks", "markers", "grid")} == {8}
    truth, labeled = stage.view(7)[0]["label"], points_of(found["labeled"][7])
    tracks, objects = points_of(found["tracks"][7]), found["objects"][7]
    assert objects.header.frame_id == "odom"
    assert [int(box.id) for box in objects.detections] == tracks["object_id"].tolist()
    for true_id, start, speed in [(10, stage.CAR, 0), (30, stage.WALKER, stage.WALKER_SPEED)]:
        object_id = np.bincount(labeled["object_id"][truth == true_id]).argmax()
        (track,) = tracks[tracks["object_id"] == object_id]
        assert object_id in points_of(found["tracks"][2])["object_id"]
        assert np.hypot(track["x"] - start[0] - 0.7 * speed, track["y"] - start[1]) < 0.7
        assert np.hypot(track["vx"] - speed, track["vy"]) < 0.5

    markers = found["markers"][7].markers
    assert (markers[0].action, markers[0].ns) == (3, "")
    assert len({(marker.ns, marker.id) for marker in markers}) == len(markers) > 2 * len(tracks)


def test_the_grid_has_the_costs_of_its_classes_and_fills_in(desk):
    costs = "grid.costs:=[road=40, parking=40, sidewalk=40, terrain=40, other-ground=40]"
    grids = outputs(desk, stage.drive(8), *ODOM, "-p", costs)["grid"]
    assert set(grids[7].data) == {-1, 40, 100}
    assert (grids[7].data == -1).sum() < 0.8 * (grids[0].data == -1).sum()
    info = grids[7].info
    rows, columns = np.nonzero(grids[7].data.reshape(info.height, info.width) == 100)
    x = info.origin.position.x + (columns + 0.5) * info.resolution
    y = info.origin.position.y + (rows + 0.5) * info.resolution
    assert ((abs(x - stage.CAR[0]) < 2.5) & (abs(y - stage.CAR[1]) < 1.1)).sum() > 40
    assert not ((abs(x - stage.WALKER[0]) < 0.2) & (abs(y - stage.WALKER[1]) < 0.3)).any()


def test_every_new_definition_is_that_of_ros(desk):
    desk.run("segment", bagging.write(desk / "bag", stage.drive(1)), "-o", "out", "--outputs=all")
    assert len(bagging.read(desk / "out")) == 12
    desk.run("segment", "bag", "-o", "out.mcap", "--outputs", "objects,markers,grid")
    with AnyReader([desk / "out.mcap"]) as reader:
        for kind in {connection.msgtype for connection in reader.connections}:
            assert reader.typestore.hash_rihs01(kind) == bagging.ROS2.hash_rihs01(kind)


def test_nav2_gets_native_floats_in_metres_even_when_there_are_none(desk):
    points = stage.view(0)[0]
    millimetres = np.zeros(len(points), [("ring", "u2"), *((axis, "f8") for axis in "xyz")])
    millimetres["ring"] = np.arange(len(points)) % 2**16
    for axis in "xyz":
        millimetres[axis] = points[axis] * 1000.0
    scans = [("/p", START + n, cloud(millimetres[:n], START + n, "/lidar")) for n in (0, 60_000)]
    found = outputs(desk, scans, "-p", "sensor.scale:=0.001")
    for name in CLOUDS:
        empty, full = found[name]
        assert (empty.height, empty.width, empty.header.frame_id) == (1, 0, "lidar")
        assert (
            points_of(empty).dtype == points_of(full).dtype and points_of(full)["x"].dtype == "f4"
        )
        kept = points_of(full)
        np.testing.assert_allclose(positions(kept), positions(points[kept["ring"]]), atol=1e-4)


def with_a_body(points):
    """Four rays end on a mast, one just before the lens, and two nowhere."""
    points = points.copy()
    ends = [(-0.8, 0, z) for z in (-0.5, -0.4, -0.3, -0.2)]
    for point, end in zip(points, [*ends, (0.3, 0, 0), (0, 0, 0), (np.nan, 0, 0)], strict=False):
        point["x"], point["y"], point["z"] = end
    return points


def test_check_finds_the_body_which_then_is_in_no_derived_cloud(desk):
    bag = bagging.write(desk / "bag", stage.drive(8, with_a_body))
    printed = desk.run("check", bag).stdout
    assert "body: [-" in printed
    body = ["-p", "body:=[-1.0, -0.6, -0.2, 0.2, 0.0, 2.0]"]
    found = outputs(desk, stage.drive(1, with_a_body), *body)
    assert points_of(found["labeled"][0])["class_id"][:8].tolist().count(255) == 7
    for name in ("filtered", *CLOUDS):
        near = [at for at in positions(points_of(found[name][0])) if not abs(at).max() > 1]
        assert np.array_equal(near, np.float32([[0.3, 0, 0]]) if name != "ground" else []), name
    assert "body" not in desk.run("check", bagging.write(desk / "b", stage.drive(8))).stdout


def test_steady_labels_repeat_and_refuse_shards(desk):
    bag = bagging.write(desk / "bag", stage.drive(4))
    steady = desk.labels(bag, *ODOM, "-p", "threads:=1")
    assert steady == desk.labels(bag, *ODOM, "-p", "threads:=3") != desk.labels(bag)
    desk.run("eval", bag, *ODOM, "--shard", "0/2", status=1, says="builds on those before it")


def test_a_mount_may_be_on_tf_and_may_move(desk):
    def crouching(index):
        points, stamp = bagging.scan(0).copy(), START + index * bagging.PERIOD
        points["z"] += index / 4
        mount = ("base", "lidar", (0, 0, 1.75 - index / 4), stage.LEVEL)
        yield "/tf", stamp, bagging.transforms(mount, stamp=stamp)
        yield "/points", stamp, cloud(points, stamp)

    bag = bagging.write(desk / "bag", [message for n in range(3) for message in crouching(n)])
    first, *later = map(np.array, desk.labels(bag, "-p", "ground_frame:=base").values())
    assert [(labels == first).mean() > 0.99 for labels in later] == [True, True]


@both_models
def test_few_false_and_few_lost_obstacles_on_sequence_08(desk, shared, model):
    command = ["eval", shared / "semantickitti/sequences/08", "-p", f"model:={model}", "--json"]
    report = json.loads(desk.run(*command).stdout)
    assert report["accuracy"] > {"semantickitti": 0.81, "open": 0.76}[model]
    scene = report["scene"]
    assert scene["false_obstacle_cells"] <= 10 and scene["lost_obstacle_points"] <= 0.005
    assert scene["ground_iou"] > 0.94


@both_models
def test_walls_up_a_hill_are_not_taken_for_overhead(desk, shared, model):
    slope = runpy.run_path(shared.parent / "faults/ground.py")["slope"]
    sequence, hill = shared / "semantickitti/sequences/08", desk / "hill"
    (hill / "velodyne").mkdir(parents=True)
    (hill / "labels").symlink_to(sequence / "labels")
    for scan in sequence.glob("velodyne/*.bin"):
        points = np.fromfile(scan, "<f4").reshape(-1, 4)
        ids = np.fromfile(sequence / f"labels/{scan.stem}.label", "<u4") & 0xFFFF
        slope(points, ids)[0].tofile(hill / "velodyne" / scan.name)
    report = json.loads(desk.run("eval", hill, "-p", f"model:={model}", "--json").stdout)
    assert report["scene"]["lost_obstacle_points"] <= 0.005


@both_models
def test_hard_ground(desk, shared, model):
    cases = runpy.run_path(shared.parent / "faults/ground.py")
    sequence = shared / "semantickitti/sequences/08"
    points = np.fromfile(sequence / "velodyne/000000.bin", "<f4").reshape(-1, 4)
    ids = np.fromfile(sequence / "labels/000000.label", "<u4") & 0xFFFF
    for name in ["slope", "bump", "wet_road", "puddle", "rain", "step_up", "drop"]:
        changed, is_obstacle, is_clear = cases[name](points, ids)
        numbered = np.rec.fromarrays(
            [*changed.astype("f4").T, np.arange(len(changed), dtype="u4")],
            names="x,y,z,intensity,number",
        )
        found = outputs(desk, [("/p", START, cloud(numbered, START))], "-p", f"model:={model}")
        marked = np.isin(numbered["number"], points_of(found["obstacles"][0])["number"])
        assert marked[is_obstacle].any() == is_obstacle.any(), name
        assert len(np.unique(np.floor(changed[marked & is_clear, :2] / 0.1), axis=0)) <= 10, name
