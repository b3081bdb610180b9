"""Obstacles, objects and the grid, in bags as `rosbags` reads them."""

import json

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import bagging
import hard_ground
import stage
from bagging import START, cloud, points_of
from stage import positions

CLOUDS = ["obstacles", "ground", "static"]
both_models = pytest.mark.parametrize("model", ["semantickitti", "open"])


@both_models
def test_a_parked_car_and_a_walker_are_tracked_in_the_world(desk, model):
    flags = ["-p", f"model:={model}", "-p", "output.object_ids:=true"]
    found = desk.outputs(stage.drive(8), *flags)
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
    grids = desk.outputs(stage.drive(8), "-p", costs)["grid"]
    assert set(grids[7].data) == {-1, 40, 100}
    assert (grids[7].data == -1).sum() < 0.8 * (grids[0].data == -1).sum()
    x, y = bagging.lethal_cells(grids[7]).T
    assert ((abs(x - stage.CAR[0]) < 2.5) & (abs(y - stage.CAR[1]) < 1.1)).sum() > 40
    assert not ((abs(x - stage.WALKER[0]) < 0.2) & (abs(y - stage.WALKER[1]) < 0.3)).any()


def test_every_new_definition_is_that_of_ros(desk):
    desk.run("segment", bagging.write(desk / "bag", stage.drive(1)), "-o", "out", "--outputs=all")
    assert len(bagging.read(desk / "out")) == 15
    desk.run("segment", "bag", "-o", "out.mcap", "--outputs", "objects,markers,grid,odometry")
    with AnyReader([desk / "out.mcap"]) as reader:
        for kind in {connection.msgtype for connection in reader.connections}:
            assert reader.typestore.hash_rihs01(kind) == bagging.ROS2.hash_rihs01(kind)


def test_nav2_gets_native_floats_in_metres(desk):
    points = stage.view(0)[0]
    millimetres = np.zeros(len(points), [("ring", "u2"), *((axis, "f8") for axis in "xyz")])
    millimetres["ring"] = np.arange(len(points)) % 2**16
    for axis in "xyz":
        millimetres[axis] = points[axis] * 1000.0
    found = desk.outputs([("/p", START, cloud(millimetres[:60_000], START, "/lidar"))])
    for name in CLOUDS:
        (message,) = found[name]
        kept = points_of(message)
        assert (message.height, message.header.frame_id, kept["x"].dtype) == (1, "lidar", "f4")
        np.testing.assert_allclose(positions(kept), positions(points[kept["ring"]]), atol=1e-4)


def with_a_body(points):
    """Ends four rays on a mast and one just before the lens, and makes two returns missing."""
    points = points.copy()
    ends = [(-0.8, 0, z) for z in (-0.5, -0.4, -0.3, -0.2)]
    for point, end in zip(points, [*ends, (0.3, 0, 0), (0, 0, 0), (np.nan, 0, 0)], strict=False):
        point["x"], point["y"], point["z"] = end
    return points


@pytest.mark.parametrize("node", ["/sparseg", "/car/seg"])
def test_check_finds_the_body_which_then_is_in_no_derived_cloud(desk, node):
    bag = bagging.write(desk / "bag", stage.drive(8, with_a_body))
    printed = desk.run("check", bag, "--node", node).stdout
    shipped = (bagging.ROOT / "config/sparseg.yaml").read_text()
    (desk / "robot.yaml").write_text(shipped + printed[printed.index("# Paste") :])
    pasted = ["--node", node, "--params-file", "robot.yaml"]
    assert "nothing to set" in desk.run("check", bag, *pasted).stdout
    assert (
        points_of(desk.outputs(stage.drive(1, with_a_body), *pasted)["labeled"][0])["class_id"][0]
        == 255
    )
    body = ["-p", "body:=[-1.0, -0.6, -0.2, 0.2, 0.0, 2.0]"]
    found = desk.outputs(stage.drive(1, with_a_body), *body)
    assert points_of(found["labeled"][0])["class_id"][:8].tolist().count(255) == 7
    for name in ("filtered", *CLOUDS):
        near = [at for at in positions(points_of(found[name][0])) if not abs(at).max() > 1]
        assert np.array_equal(near, np.float32([[0.3, 0, 0]]) if name != "ground" else []), name
    assert "body" not in desk.run("check", bagging.write(desk / "b", stage.drive(8))).stdout


def test_every_output_repeats_with_any_number_of_threads(desk):
    bag = bagging.write(desk / "bag", stage.drive(6))
    one, three = (
        {
            name: [bagging.ROS2.serialize_cdr(it, it.__msgtype__) for it in messages]
            for name, messages in desk.outputs(stage.drive(6), f"-pthreads:={threads}").items()
            if "timing" not in name
        }
        for threads in (1, 3)
    )
    assert one == three and len(one) == 14
    assert desk.labels(bag) != desk.labels(bag, "-p", "steady_labels:=false")


def test_shards_add_up_with_odometry(desk):
    bag = bagging.write(desk / "bag", stage.drive(4))
    for shard in (1, 2):
        report = desk.run("eval", bag, "--shard", f"{shard}/2", "--json").stdout
        (desk / f"{shard}.json").write_text(report)
    merged, whole = (
        json.loads(desk.run(*words, "--json").stdout)
        for words in (["merge", "1.json", "2.json"], ["eval", bag])
    )
    assert (merged["confusion"], merged["scene"]) == (whole["confusion"], whole["scene"])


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
    sequence, hill = shared / "semantickitti/sequences/08", desk / "hill"
    (hill / "velodyne").mkdir(parents=True)
    (hill / "labels").symlink_to(sequence / "labels")
    for scan in sequence.glob("velodyne/*.bin"):
        street = hard_ground.Street(scan)
        hard_ground.box_on_a_ramp(street)
        street.points.tofile(hill / "velodyne" / scan.name)
    report = json.loads(desk.run("eval", hill, "-p", f"model:={model}", "--json").stdout)
    assert report["scene"]["lost_obstacle_points"] <= 0.005


@both_models
@pytest.mark.parametrize("case", hard_ground.CASES)
def test_hard_ground(desk, shared, model, case):
    street = hard_ground.Street(shared / "semantickitti/sequences/08/velodyne/000000.bin")
    case(street)
    numbers = np.arange(len(street.points), dtype="u4")
    numbered = np.rec.fromarrays([*street.points.T, numbers], names="x,y,z,intensity,number")
    found = desk.outputs([("/p", START, cloud(numbered, START))], "-p", f"model:={model}")
    marked = np.isin(numbers, points_of(found["obstacles"][0])["number"])
    assert len(np.unique(street.points[marked & street.harmless, :2] // 0.1, axis=0)) <= 10
    # The hazard must be marked across its whole width, except for one cell at each side.
    lanes, stopped = (set(street.y[it] // 0.1) for it in (street.hazard, street.hazard & marked))
    assert bool(stopped) == bool(lanes) and len(lanes - stopped) <= 2
