"""The pack for a machine with no network."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
import trimesh
import yaml

from sparseg.training.offline.compact import STEP_M, compress_scan, restore_scan
from sparseg.training.offline.pack import MIB, write_pack
from sparseg.training.simulator.places import kitti_sensor, simulate

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
MIX = """
train:
  - {share: 1, data: simulator, places: [room]}
  - {share: 3, data: {folders: [drive], sensor_height: 1.73}}
validate:
  - {name: Held out, data: [{folders: [drive], sensor_height: 1.73, scans: ["000000"]}]}
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")
    for folder in ("drive/velodyne", "drive/labels", "meshes/seat"):
        (root / folder).mkdir(parents=True)
    for seed in range(12):
        scan = simulate(seed, "field", kitti_sensor(200))
        scan.points.tofile(root / f"drive/velodyne/{seed:06}.bin")
        scan.labels().tofile(root / f"drive/labels/{seed:06}.label")
    trimesh.creation.box([0.5, 0.5, 0.9]).export(root / "meshes/seat/stool.ply")
    (root / "open.yaml").write_text(MIX)
    return root


def pack(inputs, path, max_bytes):
    write_pack(path, max_bytes, [inputs / "open.yaml"], inputs, inputs / "meshes", [], PYTHON)
    return [name for name in zipfile.ZipFile(path).namelist() if name.endswith(".scan")]


def test_a_restored_scan_is_within_half_a_step_and_keeps_its_labels(tmp_path):
    scan = simulate(3, "street", kitti_sensor(200))
    scan.points[::2, 3] = np.nan
    labels = scan.labels().astype(np.int64)
    labels[0] = 0xFFFF_FFFF
    restore_scan(compress_scan(scan.points, labels), tmp_path / "a.bin", tmp_path / "a.label")
    points = np.fromfile(tmp_path / "a.bin", "<f4").reshape(-1, 4)
    np.testing.assert_allclose(points, scan.points, atol=0.51 * STEP_M, rtol=0)
    assert (np.fromfile(tmp_path / "a.label", "<u4") == labels).all()


def test_a_pack_keeps_to_its_size_and_holds_no_validation_scan(inputs, tmp_path):
    path = tmp_path / "pack.zip"
    everything = pack(inputs, path, 48 * MIB)
    assert len(everything) == 11 and not any("000000" in name for name in everything)
    limit = path.stat().st_size - 50_000
    assert 0 < len(pack(inputs, path, limit)) < 11 and path.stat().st_size <= limit
    assert yaml.safe_load(zipfile.ZipFile(path).read("mixes/open.yaml"))["validate"] == []
    with pytest.raises(ValueError, match="no room for a scan"):
        pack(inputs, tmp_path / "small.zip", MIB)
    assert sorted(tmp_path.iterdir()) == [path]


def test_training_from_a_pack_pauses_and_goes_on_in_an_empty_folder(inputs, tmp_path):
    pack(inputs, tmp_path / "pack.zip", 48 * MIB)

    def train(minutes):
        options = [f"--minutes={minutes}", "-o", "out", "--steps=3", "--sectors=1"]
        command = [sys.executable, "pack.zip", "open", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert "Paused at step 1 of 3" in train(minutes=0).stdout
    assert torch.load(tmp_path / "out/open.checkpoint")["step"] == 1
    assert not (tmp_path / "out/open.safetensors").exists()
    assert "1/3" in train(minutes=5).stderr.split("]")[0]
    assert (tmp_path / "out/open.safetensors").exists()
