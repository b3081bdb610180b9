"""The installed wheel, against the command line of the plain build."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import bagging
import sparseg
import stage
from bagging import points_of

PROGRAM = os.environ["SPARSEG_PROGRAM"]
RECORDS = bagging.scan(0, 40)
POINTS = np.stack([RECORDS[name] for name in ("x", "y", "z", "intensity")], 1)


def thinned(points):
    return points[(abs(points["x"]) < 12) & (abs(points["y"]) < 6)][::5].copy()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POINTS.tofile("scan.bin")
    bagging.write(Path("my_bag"), stage.drive(3, thinned))


@pytest.fixture(scope="module")
def segmenter():
    return sparseg.Segmenter(model="open")


@pytest.mark.parametrize("program", [PROGRAM, Path(sys.executable).with_name("sparseg")])
def test_a_scan_gets_the_labels_of_the_command_line(folder, program):
    subprocess.run([program, "segment", "scan.bin", "-o", "ids.npy"], check=True)
    segmenter = sparseg.Segmenter()
    ids = np.array([entry.id for entry in segmenter.classes])
    assert np.array_equal(ids[segmenter.segment(POINTS).classes], np.load("ids.npy"))


def test_a_bag_gets_the_outputs_of_the_command_line(folder):
    subprocess.run([PROGRAM, "segment", "my_bag", "-o", "out.mcap", "--outputs=all"], check=True)
    topics = bagging.read(Path("out.mcap")).items()
    heard = {Path(topic).name: [message for _, message in all] for topic, all in topics}
    pipeline, scans = sparseg.Pipeline(), list(sparseg.read("my_bag"))
    assert len(scans) == 3
    for index, scan in enumerate(scans):
        result, labeled = pipeline.process(scan), points_of(heard["labeled"][index])
        assert np.array_equal(result.classes, labeled["class_id"])
        assert np.array_equal(result.probabilities, labeled["probability"])
        for name in ("obstacles", "ground", "static"):
            published = points_of(heard[name][index])[list(scan.points.dtype.names)]
            assert np.array_equal(scan.points[getattr(result, name)], published)
        assert np.array_equal(result.grid.costs.ravel(), heard["grid"][index].data)
        tracks = points_of(heard["tracks"][index])
        assert [it.id for it in result.objects] == tracks["object_id"].tolist() != []


def test_a_pose_places_the_grid():
    pose = np.eye(4)
    pose[:2, 3] = 100, -40
    grid = sparseg.Pipeline().process(POINTS, stamp=0.0, pose=pose).grid
    middle = np.add(grid.origin[:2], len(grid.costs) * grid.resolution / 2)
    assert abs(middle - pose[:2, 3]).max() < 3.1


def test_with_no_pose_the_lidars_own_is_returned():
    pipeline = sparseg.Pipeline()
    for index in range(3):
        points = stage.positions(stage.view(index)[0][::3])
        pose = pipeline.process(points, index / 10, times=np.zeros(len(points))).pose
        assert abs(pose[:3, 3] - np.subtract(stage.view(index)[1], stage.view(0)[1])).max() < 0.1
    assert sparseg.Pipeline().process(POINTS[:10]).pose is None


def test_times_deskew_an_array():
    def lethal(times):
        pipeline, pose = sparseg.Pipeline(params={"sensor.deskew": True}), np.eye(4)
        for index in range(2):
            pose[0, 3] = index
            grid = pipeline.process(POINTS, 1 + index / 10, pose, times).grid
        return grid.costs == 100

    assert not np.array_equal(lethal(np.linspace(0, 0.1, len(POINTS))), lethal(None))
    for wrong in (np.zeros(3), np.linspace(0, 1e8, len(POINTS))):
        with pytest.raises(ValueError, match="times must be"):
            lethal(wrong)
    with pytest.raises(ValueError, match="transpose"):
        sparseg.Pipeline().process(POINTS, pose=np.eye(4) + np.eye(4, k=-3))


def test_every_layout_gives_the_same_labels(segmenter):
    expected = segmenter.segment(POINTS).classes
    swapped = RECORDS.astype(RECORDS.dtype.newbyteorder())
    for points in (POINTS[:, :3], np.asfortranarray(POINTS, "f8"), RECORDS, swapped):
        assert np.array_equal(segmenter.segment(points).classes, expected)
    assert segmenter.segment(POINTS[:0]).classes.shape == (0,)
    assert segmenter.segment(np.full((2, 3), np.nan)).classes.tolist() == [255, 255]


@pytest.mark.parametrize(
    ("points", "error", "words"),
    [
        (POINTS.T, ValueError, "N x 3 or N x 4"),
        (POINTS.astype(int), TypeError, "float32 or float64"),
        ("scan.bin", TypeError, "not str"),
        (np.zeros(3, [("x", "f4"), ("y", "f4")]), ValueError, "z"),
    ],
)
def test_wrong_points_are_refused(segmenter, points, error, words):
    with pytest.raises(error, match=words):
        segmenter.segment(points)


def test_wrong_parameters_poses_and_paths_are_refused():
    with pytest.raises(ValueError, match=r"sensor\.height"):
        sparseg.Segmenter(params={"sensor.hieght": 0.4})
    with pytest.raises(ValueError, match="rotation"):
        sparseg.Pipeline().process(POINTS, pose=np.zeros((4, 4)))
    with pytest.raises(FileNotFoundError):
        sparseg.read("no such bag")


def test_warnings_reach_logging(caplog):
    sparseg.Segmenter(params={"sensor": {"height": 4}}).segment(POINTS)
    warnings = [it.message for it in caplog.records if it.levelno == logging.WARNING]
    assert any("not 4.000 m" in text for text in warnings)


def test_another_thread_runs_meanwhile_and_ctrl_c_is_answered(segmenter):
    # With this interval Python never switches threads, so the timer runs only if a call releases
    # the GIL.
    interval = sys.getswitchinterval()
    timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
    sys.setswitchinterval(1000)
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            for _ in range(100):
                segmenter.segment(POINTS)
    finally:
        sys.setswitchinterval(interval)


def test_the_examples_of_the_docs_run(folder):
    for page in ("README.md", "docs/python.md"):
        blocks = re.findall(r"```python\n(.*?)```", (bagging.ROOT / page).read_text(), re.S)
        assert blocks
        exec("".join(blocks), {"points": POINTS})


def test_the_stubs_fit_the_module(folder):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "sparseg._native"], check=True)


def test_the_metadata_has_the_version_the_licences_and_only_numpy():
    about = metadata.metadata("sparseg")
    assert f"<version>{sparseg.__version__}<" in (bagging.ROOT / "package.xml").read_text()
    assert about["Version"] == sparseg.__version__
    assert [it for it in about.get_all("Requires-Dist") if "extra" not in it] == ["numpy>=1.21"]
    assert "non-commercial" in about["Summary"] and "non-commercial" in sparseg.__doc__
