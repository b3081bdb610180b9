"""No output overwrites data that cannot be made again, and a failure keeps the finished work."""

import json
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

import bagging
import stage
from bagging import drive


@pytest.fixture
def copy(desk, sequence):
    return shutil.copytree(sequence, desk / "08")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_ground_truth_and_inputs_are_never_replaced(desk, copy):
    (desk / "alias").symlink_to(copy / "labels")
    (desk / "hard.label").hardlink_to(copy / "labels/000000.label")
    (desk / "scan.html").symlink_to(copy / "velodyne/000000.bin")
    desk.run("segment", copy, "-o", "clouds.pcd")
    (desk / "links").mkdir()
    (desk / "links/000000.pcd").symlink_to(desk / "clouds.pcd/000000.pcd")
    before = contents(desk.folder)
    for source, target, words in [
        ("08", "08/labels", "ground truth"),
        ("08", "alias", "ground truth"),
        ("08/velodyne/000000.bin", "hard.label", "ground truth"),
        ("08/velodyne/000000.bin", "08/labels/000001.label", "ground truth"),
        ("clouds.pcd", "clouds.pcd", "the input"),
        ("links", "clouds.pcd", "the input"),
        ("clouds.pcd/000000.pcd", "nope/../clouds.pcd/000000.pcd", "the input"),
    ]:
        desk.run("segment", source, "-o", target, "--overwrite", status=1, says=words)
    desk.run("eval", "08", "--report", "scan.html", status=1, says="the input")
    assert contents(desk.folder) == before


def test_our_own_labels_can_be_replaced_until_they_are_corrected(desk, copy):
    shutil.rmtree(copy / "labels")
    command = ["segment", copy, "-o", copy / "labels", "--overwrite"]
    desk.run(*command)
    desk.run(*command, "-p", "range.max:=20")
    desk.run("eval", copy, says="predict")
    corrected = copy / "labels/000002.label"
    corrected.write_bytes(bytes(corrected.stat().st_size))
    desk.run(*command, status=1, says="000002.label may be ground truth")
    assert not any(corrected.read_bytes())


def test_what_can_be_checked_is_checked_first(desk):
    bag = bagging.write(desk / "bag", drive(2))
    desk.run("segment", bag, "-o", "out.mcap")
    before = contents(desk.folder)
    desk.run("segment", bag, "-o", "out.mcap", "--overwrite", "--start", 100, status=1)
    refused = desk.run("eval", bag, "--report", "out.mcap/a.html", status=1, says="cannot write")
    assert contents(desk.folder) == before and not refused.stdout


@pytest.mark.parametrize("out", ["out.label", "out.mcap", "out"])
def test_a_full_disk_leaves_the_old_output(desk, out):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    bag = bagging.write(desk / "bag", drive(2), "MCAP")
    desk.run("segment", bag, "-o", out)
    before = contents(desk.folder)
    options = {"preexec_fn": fill_disk, "restore_signals": False}
    desk.run("segment", bag, "-o", out, "--overwrite", status=1, **options)
    assert contents(desk.folder) == before


def test_a_bag_that_was_cut_short_leaves_the_old_output(desk):
    bag = bagging.write_ros1(desk / "in.bag", drive(6, bagging.ROS1))
    desk.run("segment", bag, "-o", "out.mcap")
    bag.write_bytes(bag.read_bytes()[: bag.stat().st_size // 2])
    before = contents(desk.folder)
    desk.run("segment", bag, "-o", "out.mcap", "--overwrite", status=1, says="cut short")
    assert contents(desk.folder) == before


def test_the_next_run_clears_what_a_killed_one_left(desk):
    bag = bagging.write(desk / "bag", drive(60))
    process = subprocess.Popen([desk.program, "segment", bag, "-o", desk / "out.mcap"])
    while process.poll() is None and not any(desk.folder.glob(".*/*.mcap")):
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    desk.run("segment", bag, "-o", "out.mcap", "--end", 1)
    assert {path.name for path in desk.folder.iterdir()} == {"bag", "out.mcap"}


def unlabelled(points):
    points = points.copy()
    points["label"] = 0
    return points


def test_a_training_set_is_replaced_whole_until_it_is_corrected(desk):
    bag = bagging.write(desk / "bag", stage.drive(3, unlabelled))
    command, folder = (
        ["segment", bag, "-o", "set", "--dataset", "--overwrite"],
        desk / "set/sequences/00",
    )
    desk.run(*command)
    desk.run(*command, "--end", 2)
    assert len(list(folder.glob("*/00*"))) == 4 and len(np.loadtxt(folder / "poses.txt")) == 2
    corrected = folder / "labels/000001.label"
    corrected.write_bytes(bytes(corrected.stat().st_size))
    before = contents(desk.folder)
    desk.run(*command, "--end", 1, status=1, says="may be ground truth")
    assert contents(desk.folder) == before


def test_one_bad_file_costs_that_file_only(desk, copy):
    cut = copy / "velodyne/000001.bin"
    cut.write_bytes(cut.read_bytes()[:-3])
    (copy / "velodyne/000009.bin").symlink_to("nowhere")
    report = json.loads(desk.run("eval", copy, "--json", status=1, says="2 file(s)").stdout)
    assert report["scans"] == 5 and any("000001.bin" in text for text in report["warnings"])
    assert len(desk.labels(copy, status=1)) == 5


def test_under_nohup_a_hangup_is_ignored_and_ctrl_c_leaves_no_temporary_file(desk):
    bag = bagging.write(desk / "bag", drive(40), compression="FILE")
    (desk / "tmp").mkdir()
    for sent, status in [(signal.SIGHUP, 0), (signal.SIGINT, 1)]:
        command = ["nohup", "env", f"TMPDIR={desk / 'tmp'}", desk.program, "eval", bag, "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        while process.poll() is None and not any((desk / "tmp").iterdir()):
            time.sleep(0.002)
        process.send_signal(sent)
        printed = process.communicate(timeout=120)[0]
        assert process.returncode == status and not any((desk / "tmp").iterdir())
        assert status or json.loads(printed)["scans"] == 40


def test_too_many_voxels_are_refused_within_four_gigabytes(desk):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))

    scattered = np.random.default_rng(0).uniform(-100, 100, (8_000_000, 4))
    scattered.astype("<f4").tofile(desk / "dust.bin")
    command = ["segment", "dust.bin", "-o", "dust.png", "-p", "device:=cpu"]
    desk.run(*command, status=1, says="past the limit", preexec_fn=cap_memory)


def test_a_bag_becomes_a_training_set_that_is_marked_as_predicted(desk):
    def tilted(points):
        points = points.copy()
        points["y"], points["z"] = -points["y"], -points["z"]
        return points

    bag = bagging.write(desk / "bag", stage.drive(3, unlabelled))
    desk.run("segment", bag, "-o", "set", "--dataset")
    folder = desk / "set/sequences/00"
    assert np.loadtxt(folder / "poses.txt")[:, 3].tolist() == [0, 0.5, 1]
    assert float((folder / "height.txt").read_text()) == pytest.approx(1.73, abs=0.05)
    assert len((folder / "labels/predictions.txt").read_text().splitlines()) == 4
    desk.run("eval", "set", says="predict")

    flipped = bagging.write(desk / "flipped", stage.drive(1, tilted))
    desk.run("segment", flipped, "-o", "level", "--dataset")
    scans = [
        np.fromfile(desk / f"{name}/sequences/00/velodyne/000000.bin", "<f4")
        for name in ("set", "level")
    ]
    np.testing.assert_allclose(*scans, atol=1e-4)
