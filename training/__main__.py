"""Trains and scores sparseg models on a folder in SemanticKITTI's layout."""

import argparse
import sys
from dataclasses import fields, replace
from pathlib import Path

import torch
from safetensors import SafetensorError

from training.augment import THINNEST
from training.dataset import Class, Dataset, labelled_sequences, read_classes
from training.model_file import Model
from training.network import BUILTIN, Classifier, UNet
from training.recipe import sensor_independent
from training.score import report
from training.train import VALIDATION_SCANS, Schedule, Trainer


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("data", type=Path, help="the folder that holds sequences/NN/velodyne and labels")
    add("--classes", type=Path, default=Path(__file__).with_name("semantickitti.yaml"))
    add("--validate", nargs="+", default=["08"], metavar="NN", help="never trained on")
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
    add("--resume", action="store_true", help="go on from the checkpoint beside the output")
    add("--steps", type=positive, default=5000, help="optimiser steps")
    add("--sectors", type=positive, default=3, help="75-degree sectors in a step")
    add("--rate", type=float, default=0.01, help="peak learning rate")
    add("--seed", type=int, default=0, help="of the first weights and of every sample")
    add("--validate-every", type=positive, default=1000, help="steps")
    add("--workers", type=int, default=0, help="processes that prepare samples; for a GPU")
    add("--voxel-size", type=float, default=0.1, help="metres; --init keeps its own")
    add("--sensor-height", type=float, default=1.73, help="metres above the ground")
    add("--beams", type=positive, default=64, help="of the sensor; recorded in the model file")
    add("--origin", default="Trained on SemanticKITTI", help="recorded in the model file")
    add("--licence", default="CC-BY-NC-SA-4.0", help="recorded in the model file")

    command = commands.add_parser("score", parents=[common], formatter_class=shows_defaults)
    command.set_defaults(run=score)
    command.add_argument("model", type=Path, help="the model file to score")
    return parser.parse_args()


def starting_model(arguments: argparse.Namespace, classes: list[Class]) -> Model:
    if not arguments.init:
        recipe = sensor_independent(arguments.voxel_size, arguments.sensor_height)
        network = UNet(BUILTIN, len(recipe.features), len(classes))
        return Model(network, recipe, classes, arguments.origin, arguments.licence)
    start = Model.read(arguments.init)
    if [entry.name for entry in start.classes] != [entry.name for entry in classes]:
        start.network.classifier = Classifier(start.network.shape.decoder[-1].width, len(classes))
    recipe = replace(start.recipe, sensor_height=arguments.sensor_height)
    return Model(start.network, recipe, classes, arguments.origin, arguments.licence)


def train(arguments: argparse.Namespace) -> None:
    torch.manual_seed(arguments.seed)
    classes = read_classes(arguments.classes)
    sequences = [s for s in labelled_sequences(arguments.data) if s not in arguments.validate]
    if not sequences:
        raise ValueError("every labelled sequence is in --validate; leave one to train on")
    validation = Dataset(arguments.data, arguments.validate, classes)
    schedule = Schedule(**{f.name: getattr(arguments, f.name) for f in fields(Schedule)})
    model = starting_model(arguments, classes)
    model.recipe = replace(model.recipe, beams=[arguments.beams // THINNEST, arguments.beams])
    trainer = Trainer(
        model, Dataset(arguments.data, sequences, classes), schedule, arguments.device
    )
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.output.with_suffix(".checkpoint")
    if arguments.resume:
        trainer.resume(checkpoint)
    trainer.run(validation, checkpoint)
    model.write(arguments.output)
    print(report(Model.read(arguments.output), validation, VALIDATION_SCANS))


def score(arguments: argparse.Namespace) -> None:
    model, classes = Model.read(arguments.model), read_classes(arguments.classes)
    if [entry.name for entry in model.classes] != [entry.name for entry in classes]:
        raise ValueError(f"the model's classes are not those of {arguments.classes}; set --classes")
    model.network.to(arguments.device)
    dataset = Dataset(arguments.data, arguments.validate, classes)
    print(report(model, dataset, len(dataset.paths)))


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, SafetensorError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
