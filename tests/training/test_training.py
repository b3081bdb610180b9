"""Trains on simulated scenes, and compares PyTorch with Rust and with a dense convolution."""

import os
import shutil
import subprocess
from argparse import Namespace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file

from sparseg.training import dataset, sparse
from sparseg.training.classes import Class, read_classes
from sparseg.training.command import main, starting_model
from sparseg.training.mix import Mix, single_dataset
from sparseg.training.model_file import Model
from sparseg.training.network import Architecture, Stage, UNet
from sparseg.training.recipe import sensor_independent
from sparseg.training.sampler import Sampler
from sparseg.training.score import multiply_adds
from sparseg.training.simulator.places import kitti_sensor, simulate
from sparseg.training.start import blended

BUILTIN = Path("weights/semantickitti.safetensors")
VALIDATION_SCANS = "semantickitti/sequences/08/velodyne"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One street, seen twice with different rays."""
    root = tmp_path_factory.mktemp("data")
    for columns, sequence in [(150, "00"), (137, "08")]:
        files = ["velodyne/000000.bin", "labels/000000.label"]
        street = simulate(0, "street", kitti_sensor(columns))
        for name, contents in zip(files, [street.points, street.labels()], strict=True):
            (root / "sequences" / sequence / name).parent.mkdir(parents=True)
            contents.tofile(root / "sequences" / sequence / name)
    return root


def train(*arguments):
    main([*map(str, arguments), "--threads", "1"])


def read_points(path):
    return torch.from_numpy(dataset.read_points(path))


def assert_rust_agrees(model, scan, folder):
    logits = Model.read(model).logits(read_points(scan))
    command = [os.environ["SPARSEG_LOGITS"], model, scan, folder / "found.f32"]
    subprocess.run(command, check=True)
    found = np.fromfile(folder / "found.f32", "<f4").reshape(logits.shape)
    assert logits.std() > 0.1
    np.testing.assert_allclose(found, logits, rtol=0, atol=1e-4)


def test_convolution_and_its_gradients_are_the_dense_ones():
    torch.manual_seed(0)
    cells = (torch.rand(6, 6, 6) < 0.4).nonzero()
    level = sparse.Level(sparse.pack(torch.zeros(len(cells), dtype=torch.long), cells - 2))
    coarse, links = level.coarser()
    for size, stride, pairs in [(3, 1, level.cube(3)), (5, 1, level.cube(5)), (2, 2, links)]:
        features = torch.randn(len(cells), 3, dtype=torch.float64, requires_grad=True)
        kernel = torch.randn(size**3, 3, 4, dtype=torch.float64, requires_grad=True)
        grid = torch.zeros(6, 6, 6, 3, dtype=torch.float64).index_put(tuple(cells.T), features)
        weights = kernel.view(size, size, size, 3, 4).permute(4, 3, 2, 1, 0)
        dense = torch.conv3d(grid.permute(3, 0, 1, 2), weights, None, stride, (size - 1) // 2)
        expected = dense.permute(1, 2, 3, 0)[tuple((cells // stride).unique(dim=0).T)]
        found = sparse.convolve(features, kernel, pairs)
        torch.testing.assert_close(found, expected)
        gradients = [
            torch.autograd.grad(y.sin().sum(), [features, kernel]) for y in (found, expected)
        ]
        torch.testing.assert_close(*gradients)
    assert len(coarse.keys) == len(expected)


def test_training_learns_resumes_and_exports_what_rust_reads(data, tmp_path, capsys):
    model = tmp_path / "model.safetensors"
    train(data, "-o", model, "--steps", 40, "--sectors", 1, "--rate", 0.05)
    accuracy = next(line for line in capsys.readouterr().out.splitlines() if "| accuracy" in line)
    assert float(accuracy.split("|")[2]) > 50
    assert_rust_agrees(model, data / "sequences/08/velodyne/000000.bin", tmp_path)

    weights = load_file(model)
    train(data, "-o", model, "--steps", 40, "--sectors", 1, "--resume")
    progress = capsys.readouterr().err
    assert "40/40" in progress and "39/40" not in progress
    torch.testing.assert_close(load_file(model), weights, rtol=0, atol=0)


def test_fine_tuning_takes_another_class_list(data, tmp_path):
    classes, model = tmp_path / "classes.yaml", tmp_path / "model.safetensors"
    classes.write_text(
        "- {name: ground, id: 40, also: [48, 72], color: [0, 0, 0]}\n"
        "- {name: thing, id: 10, also: [50, 70], color: [9, 9, 9]}\n"
    )
    train(data, "-o", model, "--init", BUILTIN, "--classes", classes, "--steps", 2)
    assert [entry.name for entry in Model.read(model).classes] == ["ground", "thing"]
    with pytest.raises(ValueError, match="none is left to train on"):
        train(data, "-o", model, "--validate", "00", "08")


def test_a_new_model_claims_no_origin_and_no_licence():
    arguments = Namespace(init=None, origin=None, licence=None, intensity=None, voxel_size=0.1)
    model = starting_model(arguments, [Class("deck", 1, [0, 0, 0])], Mix([], []))
    assert model.origin == model.licence == "not stated"


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--resume"], "leave out --resume"),
        (["--init", "opne"], "open or semantickitti"),
        (["--validate", "05"], "labelled sequences are"),
    ],
)
def test_a_mistaken_option_names_its_cure(data, tmp_path, flags, cure):
    with pytest.raises(ValueError, match=cure):
        train(data, "-o", tmp_path / "model.safetensors", *flags)


def test_unusable_data_is_refused(data, tmp_path):
    with pytest.raises(ValueError, match="in the sensor's frame"):
        sensor_independent(0.1, 1.73).quantize([torch.tensor([[5000.0, 0, 0, 0]])])
    sources = single_dataset(data, ["08"], 1.73, training=True).sources
    with pytest.raises(ValueError, match="--classes"):
        Sampler(sources, [Class("boat", 999, [0, 0, 0])], 1.73).class_counts(3)
    shutil.copytree(data, tmp_path / "bright")
    bright = single_dataset(tmp_path / "bright", ["08"], 1.73, training=True).sources[0].dataset
    (read_points(bright.paths[0]) * torch.tensor([1, 1, 1, 255])).numpy().tofile(bright.paths[0])
    with pytest.raises(ValueError, match="intensities above 1"):
        bright.read(bright.paths[0])


@pytest.mark.parametrize(
    ("downsampling", "skips"),
    list(product(["convolution", "average_pooling"], ["concatenation", "union"])),
)
def test_rust_runs_every_kind_of_architecture(data, tmp_path, downsampling, skips):
    torch.manual_seed(0)
    encoder, decoder = [Stage(5, 7, 2), Stage(7, 9, 1, 3)], [Stage(7, 14, 1, 1), Stage(5, 6, 2)]
    recipe = sensor_independent(0.3, 1.73)
    network = UNet(Architecture([4, 5], encoder, decoder, 5, downsampling, skips), 8, 2)
    classes = [Class("a", 1, [0, 0, 0]), Class("b", 2, [0, 0, 0])]
    scan = data / "sequences/00/velodyne/000000.bin"
    # Without batch statistics, random weights shrink the logits to nothing.
    voxels = recipe.quantize([read_points(scan)])
    for _ in range(30):
        network(voxels.features, voxels.keys)
    Model(network, recipe, classes, "", "").write(tmp_path / "model.safetensors")
    assert_rust_agrees(tmp_path / "model.safetensors", scan, tmp_path)


@pytest.mark.parametrize("model", [BUILTIN, Path("weights/open.safetensors")], ids=str)
def test_rust_gives_pytorchs_logits_from_the_builtin_weights(shared, model, tmp_path):
    assert_rust_agrees(model, shared / VALIDATION_SCANS / "000720.bin", tmp_path)


def test_the_builtin_model_keeps_to_its_budget(shared):
    for scan in (shared / VALIDATION_SCANS).glob("*.bin"):
        assert 1e9 < multiply_adds(Model.read(BUILTIN), read_points(scan)) <= 4e9


def test_a_fine_tuned_model_keeps_the_licence_and_origin_of_its_start():
    path = Path("weights/open.safetensors")
    start = Model.read(path)
    arguments = Namespace(init=path, origin=None, licence=None, intensity=None)
    model = starting_model(arguments, start.classes, Mix([], []))
    assert model.licence == "CC-BY-4.0" and model.origin.startswith(start.origin)


def test_new_classes_and_intensity_keep_the_logits_and_the_mix_sets_the_licence():
    path, classes = (
        Path("weights/open.safetensors"),
        read_classes(Path("python/sparseg/training/semantickitti.yaml")),
    )
    arguments = Namespace(init=path, origin=None, licence=None, intensity=True)
    licence = yaml.safe_load(Path("python/sparseg/training/mixes/semantickitti.yaml").read_text())[
        "licence"
    ]
    start, model = Model.read(path), starting_model(arguments, classes, Mix([], [], None, licence))
    assert model.licence == "CC-BY-NC-SA-4.0"
    assert model.recipe.features == sensor_independent(0.1, 1.73, intensity=True).features
    points = torch.from_numpy(simulate(0, "street", kitti_sensor(100)).points)
    before, after = ([entry.id for entry in each.classes] for each in (start, model))
    shared = sorted(set(before) & set(after))
    torch.testing.assert_close(
        model.logits(points)[:, [after.index(id) for id in shared]],
        start.logits(points)[:, [before.index(id) for id in shared]],
        atol=1e-4,
        rtol=0,
    )


def test_a_blend_lies_between_its_two_models():
    start, tuned = (Model.read(Path("weights/open.safetensors")) for _ in range(2))
    with torch.no_grad():
        tuned.network.classifier.bias += 4
    shift = blended(start, tuned, 0.75).network.classifier.bias - start.network.classifier.bias
    torch.testing.assert_close(shift, torch.full_like(shift, 3))
    with pytest.raises(ValueError, match="differ in shape"):
        blended(start, Model.read(Path("weights/semantickitti.safetensors")), 0.5)
