"""The installed wheel in other processes: forked, spawned, and on a cluster."""

import json
import multiprocessing
import pickle
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

import bagging
import sparseg
import sparseg._native
import stage

POINTS = stage.positions(bagging.scan(0, 40)).astype("f4")


def in_fork(work):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()

    def answer():
        try:
            answers.put(work())
        except RuntimeError as error:
            answers.put(str(error))

    context.Process(target=answer, daemon=True).start()
    return answers.get(timeout=60)


@pytest.mark.parametrize(("kind", "method"), [("Segmenter", "segment"), ("Pipeline", "process")])
def test_a_forked_or_pickled_copy_gives_the_same_labels(kind, method):
    def classes(front):
        return getattr(front, method)(POINTS).classes

    original = getattr(sparseg, kind)(model="open", params={"range.max": 15})
    expected = classes(original)
    assert len(set(expected)) > 2 and 255 in expected
    np.testing.assert_array_equal(in_fork(lambda: classes(original)), expected)
    np.testing.assert_array_equal(classes(pickle.loads(pickle.dumps(original))), expected)


def test_a_reader_refuses_to_cross_a_fork(tmp_path):
    POINTS.tofile(tmp_path / "scan.bin")
    scans = sparseg.read(tmp_path)
    assert "cannot cross a fork" in in_fork(lambda: list(scans))
    assert len(list(scans)) == 1


def test_the_example_merges_the_reports_of_a_local_cluster(tmp_path):
    for name, scans in {"first": 1, "second": 2}.items():
        bagging.write(tmp_path / name, stage.drive(scans, lambda points: points[::40].copy()))
    command = [sys.executable, "examples/evaluate_on_dask.py", tmp_path, "-p", 'odom_frame:=""']
    report = json.loads(subprocess.check_output(command, timeout=180))
    assert report["scans"] == 3 and len(report["sources"]) == 2 and report["scored_points"] > 0


def test_the_wheel_has_the_training_and_says_what_that_needs(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "sparseg", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert 'pip install ".[train]"' in run("train", "scans", "-o", "a.safetensors").stderr
    assert run("train-tools", "simulate", "scan.bin").returncode == 0
    for name in ("semantickitti.yaml", "mixes/open.yaml", "native/kernels.c"):
        assert (files("sparseg.training") / name).is_file()
    assert sparseg._native.builtin_model("open").count(b"sparseg_format") == 1
