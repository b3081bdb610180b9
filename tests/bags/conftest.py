import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import bagging


class Desk:
    """A folder in which to run sparseg."""

    program = str(Path(os.environ["SPARSEG_PROGRAM"]).resolve())

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def run(self, *words, status=0, says="", **options):
        command = [self.program, *map(str, words)]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )
        assert result.returncode == status and says in result.stderr, result.stderr
        assert "panicked" not in result.stderr
        return result

    def labels(self, *words, **options):
        """Returns the data set ids of each scan, by the scan's name."""
        out = self / f"{len(list(self.folder.iterdir()))}.label"
        self.run("segment", *words, "-o", out, **options)
        return {
            str(path.relative_to(out).with_suffix("")): np.fromfile(path, "<u4").tolist()
            for path in sorted(out.rglob("*.label"))
        }

    def outputs(self, messages, *flags):
        """Returns the messages of each output, by the last word of its topic."""
        name = str(len(list(self.folder.iterdir())))
        bag = bagging.write(self / name, messages)
        self.run("segment", bag, "-o", f"{name}.mcap", "--outputs", "all", *flags)
        topics = bagging.read(self / f"{name}.mcap").items()
        return {name.split("/output/")[-1]: [it for _, it in heard] for name, heard in topics}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="session")
def sequence(tmp_path_factory):
    """The six scans of `bagging.drive`, in SemanticKITTI's layout."""
    folder = tmp_path_factory.mktemp("kitti") / "sequences/08"
    for name in ("velodyne", "labels"):
        (folder / name).mkdir(parents=True)
    for index in range(6):
        scan = bagging.scan(index)
        points = np.stack([scan[name] for name in ("x", "y", "z", "intensity")], 1)
        points.tofile(folder / f"velodyne/{index:06}.bin")
        (scan["label"] | 5 << 16).tofile(folder / f"labels/{index:06}.label")
    return folder


@pytest.fixture(scope="session")
def expected(sequence, tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("expected")).labels(sequence)
