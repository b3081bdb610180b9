"""A lidar alone gives poses, a map and tracks, and poses are taken in any usual form."""

import json

import numpy as np
import pytest

import bagging
import stage
from bagging import PERIOD, START, points_of, transforms

SCANS = 6
FAR = np.array([100.0, -40.0, 0.0])


def without_tf(count):
    return [message for message in stage.drive(count) if message[0] != "/tf"]


def place_of(odometry):
    position = odometry.pose.pose.position
    return np.array([position.x, position.y, position.z])


def car_in(tracks):
    """Returns the car's position and velocity."""
    (car,) = points_of(tracks)[points_of(tracks)["class_id"] == 0]
    return np.array([car["x"], car["y"]]), np.array([car["vx"], car["vy"]])


def assert_in_odom(found):
    """The outputs of a drive whose poses are `FAR` from the true ones."""
    assert found["grid"][-1].header.frame_id == found["tracks"][-1].header.frame_id == "odom"
    place, velocity = car_in(found["tracks"][-1])
    assert abs(place - FAR[:2] - stage.CAR).max() < 1 and abs(velocity).max() < 0.3
    assert len(found["occupied"]) == len(found["grid"])


@pytest.mark.parametrize("has_tf", [False, True])
def test_the_pose_follows_the_lidar(desk, has_tf):
    found = desk.outputs(stage.drive(5) if has_tf else without_tf(5))
    first, *_, last = found["odometry"]
    assert (last.header.frame_id, last.child_frame_id) == ("sparseg_odom", "lidar")
    assert last.header.stamp == found["labeled"][-1].header.stamp
    start = stage.view(0)[1] if has_tf else (0, 0, 0)
    np.testing.assert_allclose(place_of(first), start, atol=1e-6)
    truth = np.subtract(stage.view(4)[1], stage.view(0)[1])
    np.testing.assert_allclose(place_of(last) - start, truth, atol=0.05)
    assert last.twist.twist.linear.x == pytest.approx(10 * stage.METRES_A_SCAN, abs=0.3)
    covariance = last.pose.covariance.reshape(6, 6)
    np.testing.assert_allclose(covariance, covariance.T, atol=1e-12)
    assert np.linalg.eigvalsh(covariance).min() > 0 and covariance.max() < 0.11**2


def test_with_a_lidar_alone_the_map_remembers_and_a_parked_car_has_no_speed(desk):
    found = desk.outputs(without_tf(8))
    first, *_, last = found["grid"]
    assert (
        last.header.frame_id == "lidar" and (last.data == -1).sum() < 0.8 * (first.data == -1).sum()
    )
    place, velocity = car_in(found["tracks"][-1])
    assert abs(np.add(place, (7 * stage.METRES_A_SCAN, 0)) - stage.CAR).max() < 1
    assert abs(velocity).max() < 0.3 and len(found["occupied"]) == 8

    found = desk.outputs(without_tf(8), "-p", "lidar_odometry:=false")
    assert "odometry" not in {name for name, heard in found.items() if heard}
    assert car_in(found["tracks"][-1])[1][0] < -4 and len(found["occupied"]) == 8


def test_unrelated_scans_get_the_labels_that_they_get_alone(desk):
    scans = [bagging.scan(seed, 600) for seed in range(8)]
    stamps = START + PERIOD * np.arange(8)
    messages = [
        ("/points", t, bagging.cloud(it, t)) for t, it in zip(stamps.tolist(), scans, strict=True)
    ]
    together, alone = desk.outputs(messages), desk.outputs(messages, "-p", 'odom_frame:=""')
    for ours, theirs in zip(together["labeled"], alone["labeled"], strict=True):
        assert np.array_equal(ours.data, theirs.data)
    assert len(together.get("odometry", [])) <= 1 and len(together["occupied"]) == 8


@pytest.mark.parametrize("bad", [[3], [3, 4, 5, 6]])
def test_a_bad_scan_costs_the_map_nothing_and_a_lost_pose_silences_occupied(desk, bad):
    messages = without_tf(7)
    for index in bad:
        topic, stamp, _ = messages[index]
        messages[index] = (topic, stamp, bagging.cloud(bagging.scan(index, 600), stamp))
    found = desk.outputs(messages)
    good = [index for index in range(7) if index not in bad]
    for name in ("odometry", "occupied"):
        assert [(bagging.stamp_of(it) - START) // PERIOD for it in found[name]] == good
    if len(bad) == 1:
        unknown = [(grid.data == -1).sum() for grid in found["grid"]]
        assert unknown[4] < unknown[2] < unknown[0]
    else:
        desk.run("segment", "0", "-o", "x.mcap", "--outputs=grid", says="the pose was lost at")


def odometry_message(stamp, place, store=bagging.ROS2):
    def make(name, *fields):
        return store.types[f"geometry_msgs/msg/{name}"](*fields)

    pose = make("Pose", make("Point", *place), make("Quaternion", *stage.LEVEL))
    twist = make("Twist", make("Vector3", 0, 0, 0), make("Vector3", 0, 0, 0))
    return store.types["nav_msgs/msg/Odometry"](
        bagging.header(store, stamp, "odom"),
        "lidar",
        make("PoseWithCovariance", pose, np.zeros(36)),
        make("TwistWithCovariance", twist, np.zeros(36)),
    )


def with_topics(*topics):
    for index, message in enumerate(without_tf(SCANS)):
        for topic in topics:
            yield topic, message[1], odometry_message(message[1], FAR + stage.view(index)[1])
        yield message


def test_the_only_odometry_topic_is_taken_and_one_of_several_can_be_named(desk):
    assert_in_odom(desk.outputs(with_topics("/odometry/filtered")))
    assert "Poses come from /odometry/filtered in the frame" in desk.run("check", "0").stdout
    assert desk.outputs(with_topics("/a", "/b"))["grid"][-1].header.frame_id == "lidar"
    assert_in_odom(desk.outputs(with_topics("/a", "/b"), "-p", "odom_topic:=/b"))
    desk.run("check", "0", "-p", "odom_topic:=/c", status=1, says="no Odometry on /c")


def test_an_odometry_topic_of_ros_1_is_read(desk):
    pose = odometry_message(START, FAR, bagging.ROS1)
    messages = [("/odom", START, pose), *bagging.drive(1, bagging.ROS1)]
    bag = bagging.write_ros1(desk / "old.bag", messages)
    assert "Poses come from /odom" in desk.run("check", bag).stdout


def test_a_jump_is_named_with_its_scan_and_its_size(desk):
    messages = list(stage.drive(SCANS))
    for index in (4, 5):
        stamp, link = (
            START + index * PERIOD,
            ("odom", "lidar", FAR + stage.view(index)[1], stage.LEVEL),
        )
        messages[2 * index + 1] = ("/tf", stamp + 1, transforms(link, stamp=stamp))
    assert_in_odom(desk.outputs(messages))
    says = "at the scan stamped 1700000000.523 s it is off by 107.7"
    desk.run("segment", "0", "-o", "out.label", says=says)


def kitti_line(index):
    x, y, z = FAR + stage.view(index)[1]
    return f"1 0 0 {x} 0 1 0 {y} 0 0 1 {z}\n"


def tum_line(index):
    x, y, z = FAR + stage.view(index)[1]
    return f"{(START + index * PERIOD) / 1e9:.6f} {x} {y} {z} 0 0 0 1\n"


def write_scans(folder, name):
    folder.mkdir(parents=True)
    for index in range(SCANS):
        stage.positions(stage.view(index)[0]).tofile(folder / f"{name(index)}.bin")


def outputs_of(desk, *words):
    desk.run("segment", *words, "-o", "out.mcap", "--outputs=grid,tracks,occupied", "--overwrite")
    topics = bagging.read(desk / "out.mcap").items()
    return {name.split("/")[-1]: [it for _, it in heard] for name, heard in topics}


@pytest.mark.parametrize(
    ("folder", "name", "line"),
    [
        ("in/velodyne", lambda index: f"{index + 1:06}", kitti_line),
        ("in/velodyne", lambda index: START + index * PERIOD, tum_line),
        ("in", lambda index: f"frame_{index + 8}", kitti_line),
    ],
)
def test_poses_txt_needs_no_calibration_and_pairs_with_scans_of_any_name(desk, folder, name, line):
    write_scans(desk / folder, name)
    lines = "".join(map(line, range(SCANS)))
    (desk / "in/poses.txt").write_text("\ufeff# poses\n" + lines + "\n", newline="\r\n")
    assert_in_odom(outputs_of(desk, "in"))
    desk.run("convert", "in", "-o", "bag")
    assert_in_odom(outputs_of(desk, "bag"))


def test_times_txt_gives_the_stamps(desk):
    write_scans(desk / "in/velodyne", "{:06}".format)
    (desk / "in/times.txt").write_text("".join(f"{0.25 * index:e}\n" for index in range(SCANS)))
    stamps = [bagging.stamp_of(grid) for grid in outputs_of(desk, "in")["grid"]]
    assert np.diff(stamps).tolist() == [250_000_000] * (SCANS - 1)


@pytest.mark.parametrize("line", [kitti_line, tum_line])
def test_a_file_of_poses_overrules_those_of_a_bag_and_serves_a_folder(desk, line):
    (desk / "mine.txt").write_text("".join(map(line, range(SCANS))))
    bagging.write(desk / "bag", stage.drive(SCANS))
    write_scans(desk / "in", "scan{}".format)
    for recording in ("bag", "in"):
        assert_in_odom(outputs_of(desk, recording, "--poses", "mine.txt"))
    assert "Poses come from mine.txt" in desk.run("check", "bag", "--poses=mine.txt").stdout


def test_poses_that_do_not_fit_the_scans_are_refused(desk):
    bagging.write(desk / "bag", stage.drive(SCANS))
    write_scans(desk / "in", "scan{}".format)
    for text, says in [
        (kitti_line(0) * 2, "has 2 poses for 6"),
        (kitti_line(0) + "1 2 3\n", "line 2: a pose must be"),
        (tum_line(1) + tum_line(0), "its stamps go back"),
        ("", "it has no poses"),
    ]:
        (desk / "mine.txt").write_text(text)
        for recording in ("bag", "in"):
            desk.run("check", recording, "--poses=mine.txt", status=1, says=says)
    (desk / "mine.npy").write_text(kitti_line(0))
    words = ["segment", "in/scan0.bin", "--poses=mine.npy", "-o", "mine.npy"]
    desk.run(*words, status=1, says="is the input")


@pytest.mark.parametrize("flags", [["--every", "5"], ["--start", "5"], ["--shard", "5/6"]])
def test_a_selected_scan_gets_what_the_robot_would_have_had(desk, flags):
    bagging.write(desk / "bag", without_tf(SCANS))
    grids = []
    for chosen in ([], flags):
        desk.run("segment", "bag", "-o", "out.mcap", "--outputs=grid", "--overwrite", *chosen)
        grids.append(bagging.read(desk / "out.mcap")["/sparseg/output/grid"][-1][1])
    assert bagging.stamp_of(grids[0]) == bagging.stamp_of(grids[1])
    assert np.array_equal(grids[0].data, grids[1].data)


def test_a_shard_is_one_stretch_and_is_not_merged_with_an_interleaved_one(desk):
    bag = bagging.write(desk / "bag", bagging.drive(7))
    stretches = [list(map(int, desk.labels(bag, f"--shard={index}/3"))) for index in range(3)]
    assert stretches == [[0, 1, 2], [3, 4], [5, 6]]

    for index in range(2):
        report = desk.run("eval", bag, f"--shard={index}/2", "--json").stdout
        (desk / f"new{index}.json").write_text(report)
        (desk / f"old{index}.json").write_text(report.replace("; in stretches", ""))
    assert json.loads(desk.run("merge", "old0.json", "old1.json", "--json").stdout)["scans"] == 7
    desk.run(
        "merge", "old0.json", "new1.json", status=1, says="run all shards with the same settings"
    )
    words = ["segment", bag, "-o", "out.mcap", "--outputs=odometry", "--shard=1/2"]
    desk.run(*words, status=1, says="depend on all earlier scans")
