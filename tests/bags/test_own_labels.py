"""Labels and scans as other tools save them, and files that our outputs must not overwrite."""

import json
import shutil

import numpy as np
import pytest
from rosbags.rosbag2 import Writer

import stage
from bagging import points_of, read, scan

RECORDS = scan(0, 100)
TABLE = np.stack([RECORDS[name] for name in ("x", "y", "z", "intensity")], 1)[:1200]


def write_pcd(path, field, labels):
    header = f"FIELDS x y z {field}\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS {len(labels)}\nDATA ascii"
    np.savetxt(path, np.c_[stage.positions(RECORDS), labels], "%.3f", header=header, comments="")


@pytest.mark.parametrize("name", ["other.npy", "other.pcd"])
def test_results_replace_results_and_never_a_scan(desk, name):
    TABLE.tofile(desk / "scan.bin")
    np.save(desk / "other.npy", TABLE)
    write_pcd(desk / "other.pcd", "label", RECORDS["label"])
    before = (desk / name).read_bytes()
    desk.run("segment", "scan.bin", "-o", name, "--overwrite", status=1, says="did not write")
    assert (desk / name).read_bytes() == before
    (desk / name).unlink()
    for _ in range(2):
        desk.run("segment", "scan.bin", "-o", name)


def padded(table):
    kind = {"names": ["x", "y", "z", "intensity"], "formats": ["f4"] * 4, "offsets": [0, 4, 8, 16]}
    records = np.zeros(len(table), np.dtype(kind | {"itemsize": 32}))
    for name, column in zip(kind["names"], table.T, strict=True):
        records[name] = column
    return records


@pytest.mark.parametrize(
    "saved",
    [
        padded(TABLE),
        padded(TABLE).reshape(30, 40),
        TABLE.reshape(30, 40, 4),
        np.asfortranarray(TABLE.reshape(30, 40, 4), "f8"),
        TABLE.T,
        TABLE.T.copy(),
    ],
)
def test_an_array_of_any_usual_shape_is_the_same_scan(desk, saved):
    np.save(desk / "scan.npy", saved)
    desk.run("convert", "scan.npy", "-o", "bag")
    found = points_of(read(desk / "bag")["/points"][0][1])
    assert np.array_equal(found.ravel().tolist(), TABLE)


@pytest.mark.parametrize(("field", "shift"), [("label", 0), ("scalar_Label", 0), ("tag", 500)])
def test_a_training_set_keeps_the_labels_of_a_tool_as_truth(desk, field, shift):
    labels = np.where(RECORDS["label"] == 50, 50, 72)
    write_pcd(desk / "scan.pcd", field, labels + shift)
    (desk / "map.yaml").write_text("550: building\n572: terrain")
    flags = ["--truth-field", field, "--truth-map", "map.yaml"] if shift else []
    desk.run("segment", "scan.pcd", "-o", "set", "--dataset", *flags)
    assert np.array_equal(np.fromfile(desk / "set/sequences/00/labels/000000.label", "u4"), labels)
    assert not list((desk / "set").rglob("predictions.txt"))
    report = json.loads(desk.run("eval", "scan.pcd", "--json", *flags).stdout)
    assert report["scored_points"] == len(labels)


def test_another_data_sets_ids_fail(desk):
    write_pcd(desk / "scan.pcd", "label", np.where(RECORDS["label"] == 10, 10, 24))
    desk.run("eval", "scan.pcd", status=1, says="such as [24]; say what each id means")


def test_a_data_sets_root_keeps_its_sequences(desk):
    folder = desk / "root/sequences/08/velodyne"
    folder.mkdir(parents=True)
    TABLE.tofile(folder / "000000.bin")
    shutil.copytree(folder.parent, desk / "root/sequences/11")
    desk.run("segment", "root", "-o", "out")
    desk.run("segment", "root", "-o", "set", "--dataset")
    for name in ("08", "11"):
        assert (desk / f"out/sequences/{name}/predictions/000000.label").exists()
        assert (desk / f"set/sequences/{name}/labels/predictions.txt").exists()


def test_a_bag_of_packets_gets_its_makers_command(desk):
    with Writer(desk / "bag", version=9) as writer:
        kind = "ouster_sensor_msgs/msg/PacketMsg"
        topic = writer.add_connection("/packets", kind, msgdef="uint8[] buf", rihs01="RIHS01_0")
        writer.write(topic, 1, bytes(8))
    desk.run("segment", "bag", "-o", "out", status=1, says="ouster_ros replay.launch.xml")
