"""`sparseg map`, read back with libraries that we did not write."""

from collections import Counter

import laspy
import numpy as np
import open3d
import pytest

import bagging
import stage
from bagging import PERIOD, START, cloud, transforms

SCANS = 14


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return bagging.write(tmp_path_factory.mktemp("map") / "bag", stage.drive(SCANS))


def read(path):
    points = open3d.t.io.read_point_cloud(str(path)).point
    return points.positions.numpy(), points.class_id.numpy().ravel(), points.intensity.numpy()


def in_world(index, label):
    points, lidar = stage.view(index)
    return stage.positions(points[points["label"] == label]) + lidar


def cells(xyz):
    """Each cell holds whole voxels, so a voxel's mean is in the same cell as its points."""
    return set(map(tuple, np.floor(np.asarray(xyz) / 0.2).astype(int)))


def share_kept(xyz, label, scans=1):
    """Returns the share that the map has kept of the cells above the ground in which at least
    `scans` scans saw `label`."""
    seen = (in_world(index, label) for index in range(SCANS))
    lowest = stage.view(0)[1][2] - 1.3
    sightings = Counter(cell for each in seen for cell in cells(each[each[:, 2] > lowest]))
    true = {cell for cell, count in sightings.items() if count >= scans}
    assert len(true) > 30
    return len(true & cells(xyz)) / len(true)


def test_key_frames_with_one_list_of_poses_give_one_map(desk):
    (desk / "in/velodyne").mkdir(parents=True)
    lines = []
    for index in range(4):
        points, (x, y, z) = stage.view(index)
        stage.positions(points).tofile(desk / f"in/velodyne/{10 * index:06}.bin")
        lines.append(f"1 0 0 {x} 0 1 0 {y} 0 0 1 {z}\n")
    (desk / "mine.txt").write_text("".join(lines))
    desk.run("map", "in", "--poses", "mine.txt", "-o", "given.pcd")
    (desk / "mine.txt").rename(desk / "in/poses.txt")
    desk.run("map", "in", "-o", "found.pcd", says="scans 000000 to 000030")
    assert (desk / "found.pcd").read_bytes() == (desk / "given.pcd").read_bytes()


def test_the_walker_is_left_out_from_the_first_scan_and_the_parked_car_stays(desk, bag):
    desk.run("map", bag, "-o", "site.pcd", "--trajectory", "path.txt")
    xyz, classes, intensity = read(desk / "site.pcd")
    assert share_kept(xyz, 30) <= 0.03 and share_kept(xyz, 10) >= 0.95
    # Returns from behind the windows land somewhere else in each scan, and are left out as noise.
    assert share_kept(xyz, 50, scans=3) >= 0.95
    assert len(np.unique(np.floor(xyz / 0.1), axis=0)) > 0.999 * len(xyz) and intensity.std() > 0
    assert np.abs(np.median(xyz[classes == 0, :2], axis=0) - stage.CAR).max() < 2

    path = np.loadtxt(desk / "path.txt")
    np.testing.assert_allclose(path[:, 1:4], [stage.view(it)[1] for it in range(SCANS)], atol=1e-6)
    np.testing.assert_allclose(path[:, 0], (START + PERIOD * np.arange(SCANS)) / 1e9, rtol=1e-15)

    desk.run("map", bag, "-o", "site.ply", "--drop", "car")
    np.testing.assert_array_equal(read(desk / "site.ply")[0], xyz[classes != 0])


def test_las_is_exact_far_from_the_origin_and_has_the_standard_classes(desk):
    far = np.array([500_000.0, 5_400_000.0, 300.0])

    def messages(shift):
        for index in range(2):
            stamp, (points, lidar) = START + index * PERIOD, stage.view(index)
            yield (
                "/tf",
                stamp,
                transforms(("odom", "lidar", lidar + shift, stage.LEVEL), stamp=stamp),
            )
            yield "/points", stamp, cloud(points, stamp)

    desk.run("map", bagging.write(desk / "near", messages(0 * far)), "-o", "near.las")
    desk.run("map", bagging.write(desk / "far", messages(far)), "-o", "far.laz")
    near, moved = laspy.read(desk / "near.las"), laspy.read(desk / "far.laz")
    assert moved.header.are_points_compressed and {1, 6, 11} <= set(moved.classification)
    known = set(map(tuple, np.round(near.xyz * 1e3)))
    assert np.mean([tuple(it) in known for it in np.round((moved.xyz - far) * 1e3)]) > 0.99
    desk.run("map", "far", "-o", "far.pcd", status=1, says="write a .las")


def test_pieces_that_do_not_fit_are_never_joined(desk):
    scans = [stage.view(index)[0] for index in range(11)] + [bagging.scan(3, 600)] * 15
    stamps = START + PERIOD * np.arange(len(scans))
    clouds = (("/points", int(t), cloud(it, int(t))) for t, it in zip(stamps, scans, strict=True))
    flags = ["-o", "site.pcd", "--trajectory", "kitti.txt"]
    said = desk.run("map", bagging.write(desk / "bag", clouds), *flags, says="was lost").stderr
    assert "of scans 000000 to 00001" in said and "to 000025 into site.2.pcd" in said
    poses = np.loadtxt(desk / "kitti.txt").reshape(-1, 3, 4)
    np.testing.assert_allclose(poses[0], np.eye(4)[:3], atol=1e-6)
    assert poses[10, 0, 3] == pytest.approx(10 * stage.METRES_A_SCAN, abs=0.1)
    second = read(desk / "site.2.pcd")[0]
    assert len(cells(second) - cells(stage.positions(scans[-1]))) < 0.05 * len(cells(second))


def test_no_file_is_replaced_unasked_and_bad_flags_are_refused_at_once(desk, bag):
    (desk / "old.pcd").write_text("precious")
    desk.run("map", bag, "-o", "old.pcd", status=1, says="--overwrite")
    desk.run("map", bag, "-o", "new.pcd", "--trajectory", "old.pcd", status=1, says="--overwrite")
    desk.run("map", bag, "-o", "new.xyz", status=1, says=".las or .laz")
    desk.run("map", bag, "-o", "new.pcd", "--drop", "cars", status=1, says="classes are car,")
    desk.run("map", bag, "-o", "new.pcd", "--voxel", "0", status=2, says="from 0.01")
    assert [path.read_text() for path in desk.folder.iterdir()] == ["precious"]


def test_the_pieces_of_an_older_map_are_kept_and_named(desk, bag):
    (desk / "site.3.pcd").write_text("precious")
    desk.run("map", bag, "-o", "site.pcd", status=1, says="site.3.pcd")
    (desk / "site.2.pcd").write_text("precious")
    flags = ["-o", "site.pcd", "--end", "3", "--overwrite"]
    desk.run("map", bag, *flags, says="site.3.pcd is not a part of the new map")
    assert (desk / "site.2.pcd").read_text() == "precious"
