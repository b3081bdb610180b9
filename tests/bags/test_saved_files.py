"""A file as people really save it gives the labels of a clean one."""

import numpy as np
import pytest

import bagging
import stage

POINTS = stage.positions(bagging.scan(0))
ROWS = "".join(f"{x:.9g} {y:.9g} {z:.9g}\n" for x, y, z in POINTS) + "nan nan nan\n"
COUNT = len(POINTS) + 1
FILES = {
    "pcd": f"# Süd\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {COUNT}\nDATA ascii\n{ROWS}",
    "ply": f"ply\nformat ascii 1.0\ncomment Süd\nelement vertex {COUNT}\nproperty float x\n"
    f"property float y\nproperty float z\nend_header\n{ROWS}",
}
HABITS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "blank rows": lambda text: text.replace("\n", "\n\n").encode(),
    "capitals": lambda text: text.replace(" x", " X").replace(" y", " Y").encode(),
}


@pytest.mark.parametrize("suffix", FILES)
def test_text_files_and_arrays_agree(desk, suffix):
    np.save(desk / "scan.npy", np.vstack([POINTS, np.full(3, np.nan)]))
    desk.run("segment", "scan.npy", "-o", "labels.npy")
    expected = np.load(desk / "labels.npy")
    assert expected.shape == (COUNT,) and expected[:-1].all() and not expected[-1]
    for name, habit in HABITS.items():
        (desk / f"SCAN.{suffix.upper()}").write_bytes(habit(FILES[suffix]))
        desk.run("segment", f"SCAN.{suffix.upper()}", "-o", "out.label")
        assert np.array_equal(np.fromfile(desk / "out.label", "<u4"), expected), name


def test_what_cannot_be_read_is_named(desk, sequence):
    (desk / "bad.ply").write_text(FILES["ply"].replace("property float y", "porperty y"))
    desk.run("segment", "bad.ply", "-o", "out.label", status=1, says='"porperty y", which is not')
    (desk / "ids.yaml").write_text("40: road\n10:\n")
    desk.run("eval", sequence, "--truth-map", "ids.yaml", status=1, says="id 10 has no value")


def test_a_models_name_may_be_in_capitals(desk):
    assert desk.run("info", "OPEN").stdout == desk.run("info", "open").stdout
