"""What sparseg writes, as `rosbags` reads it."""

import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import bagging
from bagging import PERIOD, ROS1, START, drive, points_of, scan, stamp_of, transforms

IDS = np.array([10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81, 1])
ROAD = 8
LABELED = "/sparseg/output/labeled"
both_forms = pytest.mark.parametrize("out", ["out", "out.mcap"])


@both_forms
def test_the_nodes_topics_with_the_original_stamps(desk, expected, out):
    bag = bagging.write(desk / "bag", drive(6))
    (desk / "car.yaml").write_text(
        "car/sparseg: {ros__parameters: {filter.remove_classes: [road]}}"
    )
    desk.run("segment", bag, "-o", out, "--params-file", "car.yaml")
    topics = {
        name.removeprefix("/car/sparseg/"): messages
        for name, messages in bagging.read(desk / out).items()
    }
    ((_, info),) = topics.pop("output/label_info")
    names = {entry.class_id: entry.class_name for entry in info.class_map}
    assert (names[ROAD], names[255], len(names)) == ("road", "unlabelled", 21)

    assert set(topics) == {"output/labeled", "output/colored", "output/filtered", "debug/timing"}
    stamps = [START + index * PERIOD for index in range(6)]
    for messages in topics.values():
        assert [(time - 3_000_000, stamp_of(message)) for time, message in messages] == [
            (s, s) for s in stamps
        ]
    for index, labels in enumerate(expected.values()):
        points = points_of(topics["output/labeled"][index][1])
        assert IDS[points["class_id"]].tolist() == labels
        assert points[list(scan(index).dtype.names)].tolist() == scan(index).tolist()
        filtered = points_of(topics["output/filtered"][index][1])
        assert filtered.tolist() == scan(index)[points["class_id"] != ROAD].tolist()
    assert "total_ms" in [pair.key for pair in topics["debug/timing"][0][1].status[0].values]


def test_our_definitions_are_those_of_ros(desk):
    desk.run("segment", bagging.write(desk / "bag", drive(1)), "-o", "out.mcap")
    with AnyReader([desk / "out.mcap"]) as reader:
        for kind in {connection.msgtype for connection in reader.connections}:
            assert reader.typestore.hash_rihs01(kind) == bagging.ROS2.hash_rihs01(kind)


@both_forms
def test_other_topics_are_carried_along(desk, out):
    static = ("/tf_static", START - 1, transforms(("a", "b", (1, 2, 3), (0, 0, 0, 1))))
    bag = bagging.write(desk / "bag", [static, *drive(6)], compression="MESSAGE")
    desk.run("segment", bag, "-o", out, "--keep-topics", "--start", "0.2s", "--end", "0.45s")
    topics = bagging.read(desk / out)
    assert [
        message.transforms[0].transform.translation.y for _, message in topics["/tf_static"]
    ] == [2]
    assert [message.data for _, message in topics["/chatter"]] == ["note 2", "note 3", "note 4"]
    assert [len(topics[name]) for name in ("/points", LABELED)] == [3, 3]
    if out == "out":
        with closing(sqlite3.connect(desk / "out/out_0.db3")) as database:
            latched = "SELECT name FROM topics WHERE offered_qos_profiles LIKE '%durability: 1%'"
            assert set(database.execute(latched)) == {
                ("/tf_static",),
                ("/sparseg/output/label_info",),
            }
    again = ["segment", out, "-o", "again", "--keep-topics", "--topic", "/points"]
    desk.run(*again, says=f"{LABELED} is left out")
    assert len(bagging.read(desk / "again")[LABELED]) == 3


def test_scan_files_have_no_topics_to_keep(desk, sequence):
    desk.run("segment", sequence, "-o", "out.mcap", "--keep-topics", status=1, says="is not a bag")
    assert not (desk / "out.mcap").exists()


def test_ros1_topics_can_be_carried_only_into_mcap(desk):
    bag = bagging.write_ros1(desk / "a.bag", drive(1, ROS1))
    desk.run("segment", bag, "-o", "out", "--keep-topics", status=1, says="write an .mcap")
    assert not (desk / "out").exists()
    desk.run("segment", bag, "-o", "out.mcap", "--keep-topics")
    assert len(desk.labels("out.mcap", "--topic", "/points")) == 1


@both_forms
def test_nothing_is_overwritten_unasked(desk, out):
    bag = bagging.write(desk / "bag", drive(2), "MCAP")
    file = next(bag.glob("*.mcap"))
    desk.run("segment", bag, "-o", out)
    desk.run("segment", bag, "-o", out, "--end", "1", status=1, says="add --overwrite")
    assert len(bagging.read(desk / out)[LABELED]) == 2
    desk.run("segment", bag, "-o", out, "--end", "1", "--overwrite")
    assert len(bagging.read(desk / out)[LABELED]) == 1

    (desk / "link.mcap").hardlink_to(file)
    before = file.read_bytes()
    for source, target in [
        (bag, bag),
        (bag, file),
        (file, bag),
        (file, "link.mcap"),
        (bag, "link.mcap"),
    ]:
        desk.run("segment", source, "-o", target, "--overwrite", status=1, says="the input")
    assert file.read_bytes() == before


@both_forms
def test_ctrl_c_leaves_a_whole_bag(desk, out):
    bag = bagging.write(desk / "bag", drive(400))
    process = subprocess.Popen(
        [desk.program, "segment", bag, "-o", desk / out], stderr=subprocess.PIPE
    )
    drafts = partial(desk.folder.glob, ".sparseg-*/out*")
    while process.poll() is None and sum(file.stat().st_size for file in drafts()) < 10**6:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    log = process.communicate(timeout=60)[1].decode()
    count = len(bagging.read(desk / out)[LABELED])
    assert process.returncode == 1 and f"interrupted after {count} scans" in log and count < 400


@both_forms
def test_a_full_disk_is_a_clear_error_and_leaves_no_part_of_a_bag(desk, out):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    bag = bagging.write(desk / "bag", drive(30))
    options = {"preexec_fn": fill_disk, "restore_signals": False}
    desk.run("segment", bag, "-o", out, status=1, says="free some space", **options)
    assert [path.name for path in desk.folder.iterdir()] == ["bag"]


@both_forms
def test_a_sequence_becomes_a_bag_with_its_labels(desk, sequence, out):
    desk.run("convert", sequence, "-o", out)
    messages = bagging.read(desk / out)["/points"]
    assert [stamp_of(message) for _, message in messages] == [
        10**9 + index * PERIOD for index in range(6)
    ]
    for index, (_, message) in enumerate(messages):
        assert points_of(message).tolist() == [(*point, 5) for point in scan(index).tolist()]
