"""Trains and scores sparseg models on folders in SemanticKITTI's layout."""

import argparse
import math
import sys
import time
from dataclasses import fields, replace
from pathlib import Path

import torch
from safetensors import SafetensorError

from training import native
from training.augment import THINNEST
from training.classes import Class, read_classes
from training.mix import KITTI_HEIGHT, Mix, read_mix, single_dataset
from training.model_file import Model
from training.network import BUILTIN, UNet
from training.recipe import sensor_independent
from training.score import Scorer
from training.simulator.meshes import read_props
from training.start import blended, lacks_only_noise, with_classes, with_intensity
from training.still import label_still
from training.teacher import merge_teacher
from training.train import VALIDATION_SCANS, Schedule, Trainer

SIMULATED_BEAMS = [16, 128]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("data", type=Path, help="the folder with sequences/NN, or with scans and their boxes")
    add("--classes", type=Path, default=Path(__file__).with_name("semantickitti.yaml"))
    add("--validate", nargs="+", metavar="NN", help="never trained on: 08, or each one's end")
    add(
        "--sensor-height",
        type=float,
        help="metres; else height.txt's, or 1.73",
    )
    add("--mix", type=Path, help="a list of data sets in DATA, in place of its sequences")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--threads", type=positive, default=torch.get_num_threads())

    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    commands = parser.add_subparsers(required=True)
    shows_defaults = argparse.ArgumentDefaultsHelpFormatter

    command = commands.add_parser("train", parents=[common], formatter_class=shows_defaults)
    command.set_defaults(run=train)
    add = command.add_argument
    add("-o", "--output", type=Path, required=True, help="the model file to write")
    add("--init", type=Path, help="a model file to fine-tune")
    add("--teacher", type=Path, metavar="MODEL", help="keep what this model gets right")
    add("--resume", action="store_true", help="go on from the checkpoint beside the output")
    add("--steps", type=positive, default=5000, help="optimiser steps")
    add("--minutes", type=float, default=math.inf, help="then pause, and leave a checkpoint")
    add("--sectors", type=positive, default=3, help="75-degree sectors in a step")
    add("--rate", type=float, default=0.01, help="peak learning rate")
    add("--seed", type=int, default=0, help="of the first weights and of every sample")
    add("--validate-every", type=positive, default=1000, help="steps")
    add("--workers", type=int, default=0, help="processes that prepare samples; for a GPU")
    add("--native", action="store_true", help="compile kernels for one CPU core with `cc`")
    add("--voxel-size", type=float, default=0.1, help="metres; --init keeps its own")
    add(
        "--intensity",
        action=argparse.BooleanOptionalAction,
        help="whether the model reads it; else as --init does, or yes",
    )
    add("--meshes", type=Path, metavar="FOLDER", help="for the simulator")
    add("--beams", type=positive, default=64, help="of the sensor; recorded in the model file")
    add("--origin", help="recorded in the model file; else the mix's, or --init's")
    add("--licence", help="recorded in the model file; else the mix's, or --init's")

    command = commands.add_parser("score", parents=[common], formatter_class=shows_defaults)
    command.set_defaults(run=score)
    command.add_argument("model", type=Path, help="the model file to score")
    command.add_argument("--wrong-intensity", action="store_true", help="score those too")

    command = commands.add_parser("merge-teacher", help="fill box labels from predictions")
    command.set_defaults(run=merge, threads=torch.get_num_threads())
    command.add_argument("data", type=Path, help="the folder with velodyne, labels and teacher")
    command.add_argument("model", type=Path, help="the model that must agree with the teacher")

    command = commands.add_parser("average", help="blend a fine-tuned model with its start")
    command.set_defaults(run=average, threads=1)
    command.add_argument("start", type=Path, help="the model that was given as --init")
    command.add_argument("tuned", type=Path, help="the model that came of it")
    command.add_argument("--share", type=float, default=0.5, help="of the tuned one")
    command.add_argument("-o", "--output", type=Path, required=True, help="the model file to write")

    command = commands.add_parser("label-still", help="label what stays put before a still lidar")
    command.set_defaults(run=still, threads=torch.get_num_threads())
    command.add_argument("data", type=Path, help="the folder with velodyne")
    return parser.parse_args()


def chosen_mix(arguments: argparse.Namespace, classes: list[Class], training: bool) -> Mix:
    if arguments.mix:
        mix = read_mix(arguments.mix, arguments.data, training)
    else:
        mix = single_dataset(arguments.data, arguments.validate, arguments.sensor_height, training)
    return mix.with_box_names(classes)


def starting_model(arguments: argparse.Namespace, classes: list[Class], mix: Mix) -> Model:
    height = arguments.sensor_height or KITTI_HEIGHT
    if arguments.init:
        model = with_classes(Model.read(arguments.init), classes)
        model.recipe = replace(model.recipe, sensor_height=height)
        model.origin += ", and then fine-tuned"
        if arguments.intensity is not None:
            model = with_intensity(model, arguments.intensity)
    else:
        recipe = sensor_independent(arguments.voxel_size, height, arguments.intensity is not False)
        network = UNet(BUILTIN, len(recipe.features), len(classes))
        model = Model(network, recipe, classes, "Trained on SemanticKITTI", "CC-BY-NC-SA-4.0")
    model.origin = arguments.origin or mix.origin or model.origin
    model.licence = arguments.licence or mix.licence or model.licence
    return model


def train(arguments: argparse.Namespace) -> None:
    deadline = time.monotonic() + 60 * arguments.minutes
    if arguments.native:
        native.load()
    torch.manual_seed(arguments.seed)
    classes = read_classes(arguments.classes)
    schedule = Schedule(**{f.name: getattr(arguments, f.name) for f in fields(Schedule)})
    mix = chosen_mix(arguments, classes, training=True)
    model = starting_model(arguments, classes, mix)
    model.recipe = replace(model.recipe, beams=[arguments.beams // THINNEST, arguments.beams])
    if any(source.dataset is None for source in mix.sources):
        model.recipe = replace(model.recipe, beams=SIMULATED_BEAMS)
    teacher = Model.read(arguments.teacher) if arguments.teacher else None
    if teacher is not None and lacks_only_noise(teacher, classes):
        teacher = with_classes(teacher, classes)
    trainer = Trainer(model, mix, schedule, arguments.device, read_props(arguments.meshes), teacher)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.output.with_suffix(".checkpoint")
    if arguments.resume:
        trainer.resume(checkpoint)
    if not trainer.run(checkpoint, deadline):
        print(
            f"Paused at step {trainer.step} of {schedule.steps}, in {checkpoint}; --resume goes on"
        )
        return
    model.write(arguments.output)
    stored = replace(Model.read(arguments.output), classes=classes)
    for validation in mix.validations:
        print(Scorer(stored, validation, VALIDATION_SCANS).report())


def score(arguments: argparse.Namespace) -> None:
    model, classes = Model.read(arguments.model), read_classes(arguments.classes)
    if lacks_only_noise(model, classes):
        classes = classes[:-1]
    if [entry.name for entry in model.classes] != [entry.name for entry in classes]:
        raise ValueError(f"the model's classes are not those of {arguments.classes}; set --classes")
    model.network.to(arguments.device)
    for validation in chosen_mix(arguments, classes, training=False).validations:
        scorer = Scorer(replace(model, classes=classes), validation)
        print(scorer.report())
        if arguments.wrong_intensity:
            print(scorer.wrong_intensity_report())


def merge(arguments: argparse.Namespace) -> None:
    count = merge_teacher(arguments.data, Model.read(arguments.model))
    print(f"Wrote {count} model-labelled scans to {arguments.data / 'merged'}")


def average(arguments: argparse.Namespace) -> None:
    start, tuned = Model.read(arguments.start), Model.read(arguments.tuned)
    blended(start, tuned, arguments.share).write(arguments.output)


def still(arguments: argparse.Namespace) -> None:
    print(f"Labelled {label_still(arguments.data)} scans in {arguments.data / 'labels'}")


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, SafetensorError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
