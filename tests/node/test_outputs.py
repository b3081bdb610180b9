"""What the installed node publishes, with the installed parameter file, as rclpy hears it."""

import runpy
import subprocess

import numpy as np
import pytest
from vision_msgs.msg import LabelInfo

from client import XYZI, to_array, to_message, values
from rig import DEFAULTS, IDS, LATCHED, PROGRAM, change
from sparseg.training.simulator import ids as street
from sparseg.training.simulator.places import kitti_sensor, simulate

GROUND = [8, 9, 10, 11, 16]


def test_a_real_scan_comes_back_with_its_labels_and_timings(start, shared, tmp_path):
    sequence = shared / "semantickitti/sequences/08"
    path, offline = sequence / "velodyne/000720.bin", tmp_path / "offline.label"
    client = start()
    client.connect()
    cloud = to_message(np.fromfile(path, XYZI), 7)
    ids = IDS[to_array(client.label(cloud))["class_id"]]

    truth = np.fromfile(sequence / "labels/000720.label", "<u4") & 0xFFFF
    assert (ids == truth)[np.isin(truth, IDS)].mean() > 0.75
    subprocess.run([PROGRAM, "segment", path, "-o", offline, *DEFAULTS], check=True)
    assert np.array_equal(ids, np.fromfile(offline, "<u4"))

    timing = {key: float(value) for key, value in values(client.reply_to(cloud, "timing")).items()}
    stages = [
        timing[f"{stage}_ms"] for stage in ("prepare", "quantize", "maps", "network", "classify")
    ]
    assert min(stages) > 0 and sum(stages) <= timing["total_ms"]
    voxels = [timing[f"voxels_stride_{2**level}"] for level in range(5)]
    assert voxels == sorted(voxels, reverse=True) and 10_000 < voxels[0] < len(ids)


def test_the_synthetic_street_comes_out_as_what_it_is(start):
    client = start()
    client.connect()
    # The first street that has plenty of each of these.
    scan = simulate(1, "street", kitti_sensor())
    points, truth = scan.points.view(XYZI).ravel(), scan.ids
    ids = IDS[to_array(client.label(to_message(points, 1)))["class_id"]]
    for thing in (street.ROAD, street.CAR, street.BUILDING, street.VEGETATION):
        assert (truth == thing).sum() > 1000
        assert (ids[truth == thing] == thing).mean() > 0.8, thing


def test_outputs_keep_the_inputs_shape_order_and_fields(start, scene):
    velodyne = np.zeros((500, 16), [*XYZI.descr, ("ring", "u2"), ("time", "f4")])
    for name in XYZI.names:
        velodyne[name] = scene[0][name][: 8000 * 13 : 13].reshape(500, 16)
    velodyne["ring"], velodyne["x"][3] = np.arange(16), np.nan
    client, cloud = start(), to_message(velodyne, 2)
    client.connect()

    labeled, colored = client.label(cloud), client.reply_to(cloud, "colored")
    for message in (labeled, colored):
        assert (message.height, message.width) == (500, 16)
        assert len(message.data) == 500 * message.row_step == 8000 * message.point_step
    assert labeled.fields[:-2] == cloud.fields
    points, missing = to_array(labeled), np.isnan(velodyne["x"]).ravel()
    for name in velodyne.dtype.names:
        np.testing.assert_array_equal(points[name], velodyne[name].ravel())
    assert (points.dtype["class_id"], points.dtype["probability"]) == (np.uint8, np.float32)
    assert np.array_equal(points["class_id"] == 255, missing)
    assert ((points["probability"] > 1 / 20) & (points["probability"] <= 1))[~missing].all()

    colors = to_array(colored)
    np.testing.assert_array_equal(colors["z"], points["z"])
    assert set(colors["rgb"].view("u4")[points["class_id"] == 12]) == {0xFFC800}


def test_the_filter_removes_only_what_is_certain(start, scene):
    removed = "filter.remove_classes:=[road, parking, sidewalk, terrain, other-ground]"
    client = start("-p", removed, "-p", "min_probability:=0.8", outputs=("labeled", "filtered"))
    client.connect()
    cloud = to_message(scene[0], 1)
    points, filtered = to_array(client.label(cloud)), client.reply_to(cloud, "filtered")
    is_unsure = points["probability"] < 0.8
    assert np.array_equal(points["class_id"] == 255, is_unsure) and is_unsure.sum() > 100
    assert np.array_equal(to_array(filtered), scene[0][~np.isin(points["class_id"], GROUND)])
    assert (filtered.header, filtered.fields) == (cloud.header, cloud.fields)
    assert len(filtered.data) == filtered.row_step < len(cloud.data)


def test_with_no_odometry_only_what_is_heard_is_made(start, scene):
    client = start("-p", 'odom_frame:=""', outputs=("obstacles",))
    client.connect()
    client.driver.publish(cloud := to_message(scene[0], 1))
    timing = values(client.reply_to(cloud, "timing"))
    assert "obstacles_ms" in timing and "objects_ms" not in timing and "grid_ms" not in timing


@pytest.mark.parametrize("model", ["semantickitti", "open"])
def test_each_model_finds_the_ground_with_three_lidars(start, shared, model):
    client = start("-p", f"model:={model}", "-p", "output.point_type:=autoware")
    client.connect()
    flat_surface, more = 8, shared / "more"
    scans_in = runpy.run_path(more / "unpack.py")["scans"]
    for second, name in enumerate(["semantickitti_08", "nuscenes", "pandaset"], 1):
        _, scan = next(scans_in(more / f"{name}.npz"))
        points, ids = scan["points"].copy(order="C").view(XYZI).ravel(), scan["labels"] & 0xFFFF
        found = to_array(client.label(to_message(points, second, name)))["class_id"]
        assert (found[ids == street.ROAD] == flat_surface).mean() > 0.9, name
        assert (found[ids == street.CAR] == flat_surface).mean() < 0.1, name


def test_classes_are_remapped_and_named(start, small):
    def names():
        client.next_diagnostics()
        return {entry.class_id: entry.class_name for entry in client.heard["info"][-1].class_map}

    client = start("-p", "steady_labels:=false")
    client.connect()
    client.listen("/sparseg/output/label_info", LabelInfo, "info", LATCHED)
    before = to_array(client.label(to_message(small, 1)))
    client.wait_for(lambda: client.heard["info"], "the latched names")
    assert (names()[0], names()[18], names()[255]) == ("car", "traffic-sign", "unlabelled")

    assert not change(client, {"output.remap": ["sidewalk=8", "car=255"]})
    table = np.arange(256)
    table[[10, 0]] = 8, 255
    assert np.array_equal(
        to_array(client.label(to_message(small, 2)))["class_id"], table[before["class_id"]]
    )
    assert names()[8] == "road+sidewalk" and 0 not in names()

    assert not change(client, {"output.remap": "", "output.point_type": "autoware"})
    message = client.label(to_message(small, 3))
    assert message.point_step == 24
    assert [(f.name, f.offset, f.datatype) for f in message.fields] == [
        ("x", 0, 7), ("y", 4, 7), ("z", 8, 7),
        ("class_id", 12, 2), ("probability", 16, 7), ("entropy", 20, 7),
    ]  # fmt: skip
    autoware = np.array([0, 4, 3, 1, 1, 5, 4, 3, 8, 8, 8, 8, 9, 9, 10, 10, 8, 9, 9, 11])
    points, same = to_array(message), ["x", "y", "z", "probability"]
    assert np.array_equal(points["class_id"], autoware[before["class_id"]])
    assert points[same].tolist() == before[same].tolist() and names()[8] == "flat_surface"
