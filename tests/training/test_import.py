"""Tests `sparseg import` on checkpoints that PyTorch saves in the ways that users do."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

PROGRAM = os.environ["SPARSEG_PROGRAM"]
LAST_KERNEL = "up4.1.0.net.3.kernel"


def spvnas_state(classes=19):
    """The tensors of SPVNAS's MinkUNet, 2 channels wide with one block a stage."""
    torch.manual_seed(0)
    state = {
        "classifier.0.weight": torch.randn(classes, 2),
        "classifier.0.bias": torch.randn(classes),
    }

    def conv(module, index, *shape):
        state[f"{module}.{index}.kernel"] = torch.randn(*shape, 2)
        for part, tensor in torch.nn.BatchNorm1d(2).state_dict().items():
            state[f"{module}.{index + 1}.{part}"] = tensor

    conv("stem", 0, 27, 4)
    conv("stem", 3, 27, 2)
    for n in range(1, 5):
        for resample, block, inputs in [
            (f"stage{n}.0", f"stage{n}.1", 2),
            (f"up{n}.0", f"up{n}.1.0", 4),
        ]:
            conv(f"{resample}.net", 0, 8, 2)
            conv(f"{block}.net", 0, 27, inputs)
            conv(f"{block}.net", 3, 27, 2)
        conv(f"up{n}.1.0.downsample", 0, 4)
    return state


@pytest.fixture
def convert(tmp_path):
    def convert(contents, *flags, save=torch.save, **options):
        save(contents, tmp_path / "in.pth", **options)
        command = [PROGRAM, "import", "in.pth", "-o", "model.safetensors", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return convert


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_every_way_of_saving_gives_one_model_and_executes_nothing(convert, tmp_path):
    state = spvnas_state()
    views = {
        name: torch.stack([value, value], -1)[..., 1] if value.dim() else value
        for name, value in state.items()
    }
    parameters = {name: torch.nn.Parameter(value, False) for name, value in state.items()}
    extras = {"trap": Trap(tmp_path / "sprung"), "epoch": -3, "seen": {1, 2.5, b"x", 2**70}}
    models = []
    for contents, options in [
        (state, {}),
        (state, {"save": save_file}),
        ({"model": views, **extras}, {"_use_new_zipfile_serialization": False}),
        ({"state_dict": parameters, **extras}, {"pickle_protocol": 5}),
        ({f"module.{name}": value for name, value in state.items() if "tracked" not in name}, {}),
    ]:
        result = convert(contents, **options)
        assert result.returncode == 0, result.stderr
        models.append({k: v.clone() for k, v in load_file(tmp_path / "model.safetensors").items()})
        torch.testing.assert_close(models[-1], models[0], rtol=0, atol=0)
    assert torch.equal(models[0]["decoder.3.blocks.0.convs.1.kernel"], state[LAST_KERNEL])
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        (LAST_KERNEL, None, "is missing"),
        ("stem.0.kernel", None, "is missing"),
        ("stage2.0.net.1.weight", None, "is missing"),
        ("stage2.0.net.1.weight", torch.ones(3), "has shape [3]"),
        (LAST_KERNEL, torch.ones(27, 2, 3), "has shape [27, 2, 3]"),
        (LAST_KERNEL, torch.full((27, 2, 2), torch.nan), "holds a NaN"),
        ("attention.weight", torch.ones(1), "is not part"),
    ],
)
def test_a_wrong_tensor_is_named(convert, tmp_path, name, tensor, words):
    state = {
        key: value for key, value in {**spvnas_state(), name: tensor}.items() if value is not None
    }
    result = convert(state)
    assert result.returncode == 1 and f'"{name}" {words}' in result.stderr
    assert not (tmp_path / "model.safetensors").exists()


def test_a_users_own_training_run_is_described_by_flags(convert, tmp_path):
    assert "one entry for each output" in convert(spvnas_state(2)).stderr
    (tmp_path / "classes.yaml").write_text(
        "- {name: floor, id: 1, color: [0, 0, 0]}\n- {name: shelf, id: 7, color: [255, 0, 16]}\n"
    )
    flags = "--classes classes.yaml --voxel-size 0.02 --sensor-height 0.4 --intensity-max 255"
    assert convert(spvnas_state(2), *flags.split()).returncode == 0
    shown = subprocess.check_output([PROGRAM, "info", tmp_path / "model.safetensors"], text=True)
    for words in ["0.02 m", "0.4 m above", "0 to 255", "7 #ff0010 static shelf", "SPVNAS"]:
        assert words in " ".join(shown.split())


def test_the_voxel_size_comes_from_mmdetection3ds_configuration(convert):
    def with_size(text):
        return convert(
            {"state_dict": spvnas_state(), "meta": {"cfg": f"a=dict(voxel_size={text})"}}
        )

    assert "0.1 m;" in with_size("[\n  0.1,\n  0.1,\n  0.1,\n]").stdout
    assert "give --voxel-size" in with_size("[0.1, 0.1, 0.2]").stderr


def test_an_spvcnn_is_refused_and_an_unused_point_branch_is_not(convert):
    branch = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    state = spvnas_state() | branch.state_dict(prefix="point_transforms.0.")
    assert convert(state).returncode == 0
    branch(torch.randn(8, 2))
    assert "this is an SPVCNN" in convert(state).stderr


def test_the_clamp_can_be_given(convert):
    assert "75.2" in convert(spvnas_state(), "--clamp", "-75.2,-75.2,-4,75.2,75.2,2").stdout
    assert "six numbers" in convert(spvnas_state(), "--clamp", "75.2").stderr


def test_a_misspelt_key_of_a_class_is_named(convert, tmp_path):
    (tmp_path / "classes.yaml").write_text("- {name: deck, id: 1, color: [0, 0, 0], grup: ground}")
    assert 'no key "grup"' in convert(spvnas_state(1), "--classes", "classes.yaml").stderr
