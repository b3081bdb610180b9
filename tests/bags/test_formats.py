"""One scan gets the same labels in every form that people have it in."""

import json
import struct

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

import bagging
from bagging import ROS2, START, cloud, scan

XYZI = np.stack([scan(0)[name] for name in ("x", "y", "z", "intensity")], 1)
COUNT = len(XYZI)


def labels_of(desk, name, contents, *flags):
    (desk / name).write_bytes(contents)
    desk.run("segment", name, "-o", "out.label", *flags)
    return np.fromfile(desk / "out.label", "<u4").tolist()


@pytest.fixture
def plain(expected):
    return expected["000000"]


def text(rows):
    return "".join(" ".join(map(str, row)) + "\r\n" for row in rows).encode()


def ply(encoding):
    properties = [f"property float {name}" for name in ("x", "y", "z", "intensity")]
    faces = ["element face 0", "property list uchar int vertex_indices"]
    lines = ["ply", f"format {encoding} 1.0", "comment ü", f"element vertex {COUNT}"]
    return "\n".join([*lines, *properties, *faces, "end_header\n"]).encode()


def pcd(data, padding=("", "", "", "")):
    fields = "FIELDS x y z {}intensity\nSIZE 4 4 4 {}4\nTYPE F F F {}F\nCOUNT 1 1 1 {}1\n"
    return (
        f"{fields.format(*padding)}WIDTH {COUNT}\nHEIGHT 1\nPOINTS {COUNT}\nDATA {data}\n".encode()
    )


FILES = {
    "ascii.ply": ply("ascii") + text(XYZI),
    "little.ply": ply("binary_little_endian") + XYZI.tobytes(),
    "big.ply": ply("binary_big_endian") + XYZI.astype(">f4").tobytes(),
    "five.bin": np.c_[XYZI, np.ones(COUNT, "f4")].tobytes(),
    "six.bin": np.c_[XYZI, np.zeros(COUNT, "f4"), -np.ones(COUNT, "f4")].tobytes(),
    "no_count.pcd": pcd("binary", ("_ ", "1 ", "U ", "0 ")) + XYZI.tobytes() + bytes(4000),
    "stored.pcd": pcd("binary_compressed") + 2 * struct.pack("<I", XYZI.nbytes) + XYZI.T.tobytes(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file(desk, plain, name):
    assert labels_of(desk, name, FILES[name]) == plain


def test_three_floats_a_point_and_the_flag_that_settles_it(desk):
    without = labels_of(desk, "four.bin", XYZI.tobytes(), "-p", "sensor.intensity_field:=none")
    assert labels_of(desk, "three.bin", XYZI[:, :3].tobytes()) == without
    assert len(labels_of(desk, "few.bin", XYZI[:4, :3].tobytes(), "--floats-per-point=3")) == 4


def test_windows_ways_to_write_nan(desk):
    rows = [("-nan(ind)", 0, 0, 0), ("1.#QNAN", 0, 0, 0), *XYZI[2:]]
    labels = labels_of(desk, "nan.pcd", pcd("ascii") + text(rows))
    assert labels[:2] == [0, 0] and all(labels[2:])


def test_lidarseg_labels_are_truth_and_no_scan(desk, plain):
    (desk / "scans").mkdir()
    np.c_[XYZI, np.zeros(COUNT, "f4")].tofile(desk / "scans/a.pcd.bin")
    scan(0)["label"].astype("u1").tofile(desk / "scans/a_lidarseg.bin")
    report = json.loads(desk.run("eval", "scans", "--json").stdout)
    is_scored = np.isin(scan(0)["label"], [entry["id"] for entry in report["classes"]])
    assert (report["scans"], report["scored_points"]) == (1, is_scored.sum())
    assert report["accuracy"] == (scan(0)["label"] == plain)[is_scored].mean()


def test_a_map_beside_a_bags_metadata_does_not_hide_the_bag(desk, expected):
    bag = bagging.write(desk / "bag", bagging.drive(6))
    (bag / "map.pcd").write_bytes(FILES["stored.pcd"])
    assert desk.labels(bag) == expected


def test_a_field_of_bools(desk, plain):
    message = cloud(np.rec.fromarrays([*XYZI.T, np.ones(COUNT, "u1")], names="x,y,z,i,ok"), START)
    message.fields[-1].datatype = 11
    assert desk.labels(bagging.write(desk / "bag", [("/p", START, message)]))["000000"] == plain


def test_livoxs_own_message(desk):
    kind = "livox_ros_driver2/msg/Custom"
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    point += "uint8 reflectivity\nuint8 tag\nuint8 line"
    whole = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    whole += "uint8[3] rsvd\nCustomPoint[] points"
    ROS2.register(get_types_from_msg(point, f"{kind}Point"))
    ROS2.register(get_types_from_msg(whole, f"{kind}Msg"))
    bytes_ = np.c_[XYZI[:, :3], np.floor(XYZI[:, 3] * 255)]
    points = [ROS2.types[f"{kind}Point"](0, x, y, z, int(i), 0, 0) for x, y, z, i in bytes_]
    header = bagging.header(ROS2, START, "livox")
    message = ROS2.types[f"{kind}Msg"](header, 0, COUNT, 0, np.zeros(3, "u1"), points)
    found = desk.labels(bagging.write(desk / "bag", [("/livox/lidar", START, message)]))
    assert found["000000"] == labels_of(desk, "same.bin", bytes_.tobytes())
