"""The tools of `sparseg train-tools` that the recipes of the built-in models use."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import torch

from sparseg.training.classes import read_classes
from sparseg.training.mix import read_mix, single_dataset
from sparseg.training.model_file import Model
from sparseg.training.options import add_hardware_options
from sparseg.training.score import Scorer
from sparseg.training.start import blended, lacks_only_noise
from sparseg.training.still import label_still
from sparseg.training.teacher import merge_teacher


def score(parser: ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("data", type=Path, help="the folder with sequences/NN, or with the data sets of --mix")
    add("model", type=Path, help="a model file, or open or semantickitti")
    add("--classes", type=Path, help="a class list, if the labels' ids differ from the model's")
    add(
        "--validate",
        nargs="+",
        metavar="NN",
        help="the sequences to score (default: 08, or else the last fifth of each)",
    )
    add(
        "--sensor-height",
        type=float,
        help="the lidar's height in metres (default: the value in height.txt, or else 1.73)",
    )
    add("--mix", type=Path, help="a mix file, whose validation sets are scored")
    add(
        "--wrong-intensity",
        action="store_true",
        help="also score with intensity that is distorted to imitate other lidars",
    )
    add_hardware_options(add)
    arguments = parser.parse_args(words)
    torch.set_num_threads(arguments.threads)

    model = Model.read(arguments.model)
    classes = read_classes(arguments.classes) if arguments.classes else model.classes
    if lacks_only_noise(model, classes):
        classes = classes[:-1]
    if [entry.name for entry in model.classes] != [entry.name for entry in classes]:
        raise ValueError(
            f"the model's class names differ from those in {arguments.classes}; leave out --classes"
        )
    model.network.to(arguments.device)
    if arguments.mix:
        mix = read_mix(arguments.mix, arguments.data, training=False)
    else:
        mix = single_dataset(arguments.data, arguments.validate, arguments.sensor_height, False)
    for validation in mix.validations:
        scorer = Scorer(replace(model, classes=classes), validation)
        print(scorer.report())
        if arguments.wrong_intensity:
            print(scorer.wrong_intensity_report())


def average(parser: ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("start", type=Path, help="the model that was given as --init")
    add("tuned", type=Path, help="the model that was trained from it")
    add("--share", type=float, default=0.5, help="the tuned model's share (default: 0.5)")
    add("-o", "--output", type=Path, required=True, help="the model file to write")
    arguments = parser.parse_args(words)
    start, tuned = Model.read(arguments.start), Model.read(arguments.tuned)
    blended(start, tuned, arguments.share).write(arguments.output)
    print(f"Wrote {arguments.output}")


def merge(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("data", type=Path, help="the folder with velodyne/, labels/ and teacher/")
    parser.add_argument("model", type=Path, help="the model that must agree with the teacher")
    arguments = parser.parse_args(words)
    count = merge_teacher(arguments.data, Model.read(arguments.model))
    print(f"Wrote {count} model-labelled scans to {arguments.data / 'merged'}")


def still(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("data", type=Path, help="the folder with velodyne/")
    folder = parser.parse_args(words).data
    print(f"Labelled {label_still(folder)} scans in {folder / 'labels'}")
