"""The options of `sparseg train`."""

import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path

import torch

# These flags are passed on to `sparseg segment`, which reads the user's data.
READING_FLAGS = {
    "--topic": "the point cloud topic to read from a bag",
    "--poses": "a file with the lidar's poses",
    "--floats-per-point": "the number of floats for each point of a .bin file",
    "--truth-field": "the point field that holds the true class ids (default: label)",
    "--truth-map": "a YAML file of `ID: CLASS` lines, if your ids differ from the model's",
    "--start": "where to start: a scan number, or a time such as 12.5s",
    "--end": "where to stop: the first scan number or time that is left out",
    "--every": "read only every Nth scan",
    "--params-file": "your robot's parameter file",
    "--node": "the node whose parameters are read from --params-file",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be 1 or more")
    return int(text)


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise ArgumentTypeError("must be at least 0, and less than 1")
    return float(text)


def above_zero(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ArgumentTypeError(f"must be a number above 0, with no unit, not {text!r}")
    return value


def device(text: str) -> str:
    try:
        torch.zeros(1, device=text)
    except (RuntimeError, AssertionError) as error:
        raise ArgumentTypeError(f"PyTorch cannot use {text!r}; give `cpu`. {error}") from error
    return text


def add_hardware_options(add: Callable[..., object]) -> None:
    add(
        "--device",
        type=device,
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="the PyTorch device (default: cuda if there is a GPU, otherwise cpu)",
    )
    add(
        "--threads",
        type=positive,
        default=torch.get_num_threads(),
        help="the number of cores to use",
    )


def parse_arguments(words: list[str]) -> Namespace:
    parser = ArgumentParser(
        "sparseg train",
        description="Fine-tunes a model on your own labels, or trains a new one.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("data", type=Path, help="labelled scans: anything that `sparseg eval` reads")
    add("-o", "--output", type=Path, required=True, help="the model file to write")
    add(
        "--init",
        type=Path,
        metavar="MODEL",
        help="the model to fine-tune: open, semantickitti or a model file",
    )
    add(
        "--classes",
        type=Path,
        help="a YAML list of classes (default: the classes of --init, or else SemanticKITTI's)",
    )
    add(
        "--validate",
        nargs="+",
        metavar="NN",
        help="the sequences to hold back for scoring (default: 08, or else the last fifth of each)",
    )

    add = parser.add_argument_group("reading the scans, as `sparseg eval` does").add_argument
    for flag, purpose in READING_FLAGS.items():
        add(flag, dest=flag, action="append", default=[], metavar="VALUE", help=purpose)
    add(
        "-p",
        "--param",
        action="append",
        default=[],
        metavar="NAME:=VALUE",
        help="set one sparseg parameter",
    )

    add = parser.add_argument_group("the run").add_argument
    add(
        "--steps",
        type=positive,
        help="the number of training steps (default: 200 to 5000 for fine-tuning, depending on the "
        "number of scans; otherwise 5000)",
    )
    add(
        "--rate",
        type=above_zero,
        help="the peak learning rate (default: 0.0005 or more for fine-tuning, depending on the "
        "number of steps; otherwise 0.01)",
    )
    add(
        "--sectors",
        type=positive,
        default=3,
        help="the batch size, in sectors of scans (default: 3)",
    )
    add(
        "--teacher",
        type=Path,
        metavar="MODEL",
        help="a model whose correct predictions the new model learns to keep (default: --init)",
    )
    add(
        "--simulated",
        type=share,
        metavar="SHARE",
        help="the share of samples that are simulated (default: 0.6 for fine-tuning, otherwise 0)",
    )
    add("--meshes", type=Path, metavar="FOLDER", help="meshes for the simulator")
    add("--mix", type=Path, help="a YAML file that lists several data sets in the data folder")
    add(
        "--minutes",
        type=float,
        default=math.inf,
        help="pause after this many minutes, and save a checkpoint",
    )
    add("--resume", action="store_true", help="continue from the checkpoint beside the output")
    add("--seed", type=int, default=0, help="the random seed for weights and samples")
    add(
        "--validate-every",
        type=positive,
        default=1000,
        metavar="STEPS",
        help="how often to print validation scores (default: 1000)",
    )
    add_hardware_options(add)
    add(
        "--workers",
        type=int,
        help="the number of processes that prepare samples (default: one less than --threads)",
    )

    add = parser.add_argument_group("the model file").add_argument
    add(
        "--voxel-size",
        type=above_zero,
        default=0.1,
        help="the side of a voxel in metres (default: 0.1); it is ignored with --init",
    )
    add(
        "--intensity",
        action=BooleanOptionalAction,
        help="whether the model reads intensity (default: the same as --init, or else yes)",
    )
    add(
        "--beams",
        type=positive,
        default=64,
        help="your lidar's number of beams, which is recorded in the model file (default: 64)",
    )
    add(
        "--origin",
        help="a note on what the model was trained on (default: taken from --mix or --init)",
    )
    add("--licence", help="the model's licence (default: taken from --mix or --init)")
    return parser.parse_args(words)
