"""Boxes as ground truth: the command line must find the points that the test puts in each box."""

import json

import numpy as np
import pytest

from bagging import points_of, read
from sparseg.training.simulator import ids
from sparseg.training.simulator.places import kitti_sensor, simulate

# The lidar is 0.27 m behind the camera, and 0.08 m above it.
CALIBRATION = """P2: 721.5 0 609.6 44.9 0 721.5 172.9 0.2 0 0 1 0.003
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.08 1 0 0 -0.27
"""
# One car at (10, 2), turned by 0.5 rad, in each form.
FORMS = {
    ("points", "npy", "labels"): "10 2 -0.95 4 1.8 1.5 0.5 Car\n",
    ("velodyne", "bin", "labels"): "Car 0 0 0 0 0 0 0 1.5 1.8 4 10 2 -0.95 0.5\n",
    ("velodyne", "bin", "label_2"): "Car 0 0 0 1 2 3 4 1.5 1.8 4 -2 1.62 9.73 -2.0708\n"
    "DontCare -1 -1 -10 900 100 1100 300 -1 -1 -1 -1000 -1000 -1000 -10\n",
}
ALONG, CENTRE = np.array([np.cos(0.5), np.sin(0.5), 0]), np.array([10, 2, -0.95])
PROBES = [
    (CENTRE + 1.9 * ALONG, 10 | 1 << 16),
    (CENTRE + 2.2 * ALONG, ids.UNKNOWN),
    (CENTRE + 2.4 * ALONG, ids.NO_BOXED_OBJECT),
    (CENTRE + 1.9 * ALONG * [1, -1, 1], ids.NO_BOXED_OBJECT),
    (CENTRE - np.array([0, 0, 0.7]), ids.UNKNOWN),
]


def write_set(folder, form, points, text):
    scans, suffix, labels = form
    for name in (scans, labels):
        (folder / name).mkdir(parents=True, exist_ok=True)
    save = np.save if suffix == "npy" else lambda path, array: array.tofile(path)
    save(folder / scans / f"7.{suffix}", points)
    if labels == "label_2":
        (folder / "calib").mkdir()
        (folder / "calib/7.txt").write_text(CALIBRATION)
    (folder / labels / "7.txt").write_bytes(text.encode())


@pytest.mark.parametrize("form", FORMS)
def test_the_points_that_a_box_holds_get_its_class(desk, form):
    cloud = np.random.default_rng(0).normal([8, 0, -1], [5, 4, 1], (20_000, 3))
    xyz = np.vstack([[place for place, _ in PROBES], [10, -5.5, -0.5], [-5, 0, 0], cloud])
    points = np.c_[xyz, np.full(len(xyz), 0.3)].astype("f4")
    as_windows_saves = "\ufeff" + FORMS[form].replace("Car", "CAR").replace("\n", "\r\n\r\n")
    write_set(desk / "set", form, points, as_windows_saves)
    unseen = ids.UNKNOWN if "label_2" in form else ids.NO_BOXED_OBJECT
    desk.run("convert", desk / "set", "-o", desk / "bag")
    found = points_of(read(desk / "bag")["/points"][0][1])
    labels = found["label"] | found["instance"] << 16
    assert list(labels[:7]) == [label for _, label in PROBES] + [unseen] * 2


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F"), (">f4", "C")])
def test_an_npy_scan_is_read_in_any_type_and_order(desk, dtype, order):
    points = np.random.default_rng(0).normal(0, 5, (50, 5)).astype("f4")
    np.save(desk / "scan.npy", points.astype(dtype, order=order))
    desk.run("convert", desk / "scan.npy", "-o", desk / "bag")
    found = points_of(read(desk / "bag")["/points"][0][1])
    assert np.array_equal(found.tolist(), points)


def test_an_object_with_a_box_is_found_and_the_same_without_one_is_false(desk):
    scan = simulate(0, "car-park", kitti_sensor(900))
    cars = np.unique(scan.instances[scan.ids == ids.CAR])
    corners = [
        (xyz.min(0) - [0.05, 0.05, 0.2], xyz.max(0) + 0.05)
        for xyz in (scan.points[scan.instances == car, :3] for car in cars)
    ]
    lines = [" ".join(map(str, [*(a + b) / 2, *b - a, 0, "Car\n"])) for a, b in corners]

    def counts(text):
        write_set(desk / "set", next(iter(FORMS)), scan.points, text)
        report = json.loads(desk.run("eval", desk / "set", "--json", "-p", "model:=open").stdout)
        assert not report["unknown_ids"]
        return report["objects"]["vehicle"]

    boxed, unboxed = counts("".join(lines)), counts("")
    assert boxed["found"] >= 0.8 * boxed["true"] > 3 and unboxed["true"] == 0
    assert unboxed["false_per_scan"] >= boxed["false_per_scan"] + 0.8 * boxed["found"]


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("1 2 3 4 5 6 Car", "line 1: expected `x y z"),
        ("\n1 2 3 1 1 1 0 Robot", "line 2: no class"),
        ("1 2 3 4 -2 1 0 Car", "negative size"),
    ],
)
def test_a_bad_line_is_named(desk, text, cure):
    write_set(desk / "set", next(iter(FORMS)), np.ones((5, 4), "f4"), text)
    desk.run("eval", desk / "set", status=1, says=cure)
