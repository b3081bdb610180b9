"""Fine-tunes a model on your own labels, or trains a new one."""

import json
import math
import shutil
import tempfile
import time
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path

import torch

from sparseg.training import native, program
from sparseg.training.augment import THINNEST
from sparseg.training.classes import SEMANTICKITTI_CLASSES, Class, read_classes, with_pasting
from sparseg.training.mix import KITTI_HEIGHT, Mix, Source, read_mix, single_dataset
from sparseg.training.model_file import Model
from sparseg.training.network import BUILTIN, UNet
from sparseg.training.recipe import sensor_independent
from sparseg.training.score import Scorer
from sparseg.training.simulator import ids
from sparseg.training.simulator.meshes import read_props
from sparseg.training.start import lacks_only_noise, with_classes, with_intensity
from sparseg.training.train import VALIDATION_SCANS, Schedule, Trainer
from sparseg.training.verdict import Judge

SIMULATED_BEAMS = [16, 128]
FULL_STEPS, FULL_RATE = 5000, 0.01
# The defaults for fine-tuning. Scans are much alike, so the number of steps grows only with the
# square root of the number of scans.
STEPS_FOR_ONE_SCAN, MIN_STEPS = 40, 200
RATE_FOR_MIN_STEPS = 0.0005
SIMULATED_SHARE = 0.6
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


def parse_arguments(words: list[str]) -> Namespace:
    parser = ArgumentParser("sparseg train", description=__doc__, allow_abbrev=False)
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
        type=float,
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
    add(
        "--device",
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="the PyTorch device (default: cuda if there is a GPU, otherwise cpu)",
    )
    add(
        "--threads",
        type=positive,
        default=torch.get_num_threads(),
        help="the number of cores to use",
    )
    add(
        "--workers",
        type=int,
        help="the number of processes that prepare samples (default: one less than --threads)",
    )

    add = parser.add_argument_group("the model file").add_argument
    add(
        "--voxel-size",
        type=float,
        default=0.1,
        help="the side of a voxel in metres (default: 0.1); it is ignored with --init",
    )
    add(
        "--intensity",
        action=BooleanOptionalAction,
        help="whether the model reads intensity (default: the same as --init, or else yes)",
    )
    add("--beams", type=positive, default=64, help="the lidar's number of beams (default: 64)")
    add(
        "--origin",
        help="a note on what the model was trained on (default: taken from --mix or --init)",
    )
    add("--licence", help="the model's licence (default: taken from --mix or --init)")
    return parser.parse_args(words)


def read_own_data(arguments: Namespace, folder: Path) -> Mix:
    """Copies the user's scans into `folder`, levelled in the same way as the node levels them."""
    if arguments.classes and getattr(arguments, "--truth-map"):
        raise ValueError("--classes and --truth-map both define the ids; give only one of them")
    flags = [f"{flag}={value}" for flag in READING_FLAGS for value in getattr(arguments, flag)]
    flags += [f"--param={value}" for value in arguments.param]
    # `segment` copies the intensity only if the model that it runs reads intensity.
    if arguments.init and not arguments.intensity:
        flags.append(f"--param=model:={json.dumps(str(arguments.init))}")
    data = arguments.data.absolute()
    program.run("segment", data, "--dataset", "-o", folder, *flags, shows_log=True)
    return single_dataset(folder, arguments.validate, None, training=True)


def starting_model(arguments: Namespace, classes: list[Class], mix: Mix) -> Model:
    """Returns the model to train: a copy of --init that fits `classes`, or a new model.

    The file of --init is read here again, because training changes this copy, while the teacher
    must keep the old weights.
    """
    if arguments.init:
        model = with_classes(Model.read(arguments.init), classes)
        model.origin += ", and then fine-tuned"
        if arguments.intensity is not None:
            model = with_intensity(model, arguments.intensity)
    else:
        reads_intensity = arguments.intensity is not False
        recipe = sensor_independent(arguments.voxel_size, KITTI_HEIGHT, reads_intensity)
        network = UNet(BUILTIN, len(recipe.features), len(classes))
        model = Model(network, recipe, classes, "Trained on SemanticKITTI", "CC-BY-NC-SA-4.0")
    model.origin = arguments.origin or mix.origin or model.origin
    model.licence = arguments.licence or mix.licence or model.licence
    return model


def suits_simulator(classes: list[Class]) -> bool:
    """Whether the classes seem to use SemanticKITTI's ids, as the simulator's labels do."""
    return any(entry.id == ids.PERSON and entry.name == "person" for entry in classes)


def with_simulator(mix: Mix, simulated_share: float) -> Mix:
    if simulated_share == 0:
        return mix
    real = sum(source.share for source in mix.sources)
    simulator = Source(None, real * simulated_share / (1 - simulated_share))
    return replace(mix, sources=[*mix.sources, simulator])


def schedule_of(arguments: Namespace, mix: Mix, is_fine_tuning: bool) -> Schedule:
    steps, rate = arguments.steps or FULL_STEPS, FULL_RATE
    if is_fine_tuning:
        scans = sum(len(source.dataset.paths) for source in mix.sources if source.dataset)
        default_steps = round(STEPS_FOR_ONE_SCAN * math.sqrt(scans))
        steps = arguments.steps or min(max(default_steps, MIN_STEPS), FULL_STEPS)
        # A longer run can take a higher rate, because it has more steps in which to converge.
        rate = RATE_FOR_MIN_STEPS * math.sqrt(max(steps / MIN_STEPS, 1))
    return Schedule(
        steps=steps,
        sectors=arguments.sectors,
        rate=arguments.rate or rate,
        seed=arguments.seed,
        validate_every=arguments.validate_every,
        workers=arguments.threads - 1 if arguments.workers is None else arguments.workers,
        keeps_statistics=is_fine_tuning,
    )


def teacher_of(arguments: Namespace, model: Model, start: Model | None) -> Model | None:
    """Returns --teacher, or else the old model if it has the same classes and features."""
    if arguments.teacher:
        teacher = Model.read(arguments.teacher)
        if lacks_only_noise(teacher, model.classes):
            return with_classes(teacher, model.classes)
        return teacher
    if start and start.classes == model.classes and start.recipe.features == model.recipe.features:
        return start
    return None


def judge_of(start: Model, classes: list[Class], mix: Mix, folder: Path) -> Judge | None:
    """Prepares the comparison with the old model, or returns None if no class is shared."""
    old_names = [entry.name for entry in start.classes]
    shared = [entry for entry in classes if entry.name in old_names]
    if not shared:
        print("The old model has none of these classes, so the two cannot be compared.")
        return None
    start.write(folder / "old.safetensors")
    held_back = [dataset for validation in mix.validations for dataset in validation.datasets]
    scored = None if classes == start.classes else shared
    return Judge(folder, held_back, folder / "old.safetensors", scored, suits_simulator(classes))


def use_cores(arguments: Namespace) -> None:
    """Sets PyTorch's threads. The C kernels use one core, and leave the rest to prepare samples."""
    torch.set_num_threads(arguments.threads)
    if arguments.device == "cpu" and shutil.which("cc"):
        native.load()
        torch.set_num_threads(1)


def train(arguments: Namespace, scratch: Path) -> None:
    deadline = time.monotonic() + 60 * arguments.minutes
    torch.manual_seed(arguments.seed)
    # `start` is the old model in fine-tuning. A run with --mix does not count as fine-tuning, even
    # with --init, and gets none of the defaults of fine-tuning.
    start = Model.read(arguments.init) if arguments.init and not arguments.mix else None
    if arguments.classes or not arguments.init:
        classes = read_classes(arguments.classes or SEMANTICKITTI_CLASSES)
    else:
        classes = with_pasting(Model.read(arguments.init).classes)
    if arguments.mix:
        mix = read_mix(arguments.mix, arguments.data, training=True)
    else:
        mix = read_own_data(arguments, scratch / "scans")
    if arguments.simulated is not None:
        mix = with_simulator(mix, arguments.simulated)
    elif start and suits_simulator(classes):
        mix = with_simulator(mix, SIMULATED_SHARE)
    judge = judge_of(start, classes, mix, scratch) if start else None

    model = starting_model(arguments, classes, mix)
    model.recipe = replace(model.recipe, beams=[arguments.beams // THINNEST, arguments.beams])
    if any(source.dataset is None for source in mix.sources):
        model.recipe = replace(model.recipe, beams=SIMULATED_BEAMS)
    schedule = schedule_of(arguments, mix, is_fine_tuning=start is not None)
    teacher, props = teacher_of(arguments, model, start), read_props(arguments.meshes)
    trainer = Trainer(model, mix, schedule, arguments.device, props, teacher)
    checkpoint = arguments.output.with_suffix(".checkpoint")
    if arguments.resume:
        trainer.resume(checkpoint)
    if not trainer.run(checkpoint, deadline):
        where = f"step {trainer.step} of {schedule.steps}, in {checkpoint}"
        print(f"Paused at {where}; add --resume to continue")
        return
    draft = scratch / "new.safetensors"
    model.write(draft)
    save_result(draft, arguments.output, judge, mix)


def save_result(draft: Path, output: Path, judge: Judge | None, mix: Mix) -> None:
    """Prints the scores and moves `draft` to `output`, unless it is worse than the old model."""
    if judge is None:
        draft.replace(output)
        for validation in mix.validations:
            print(Scorer(Model.read(output), validation, VALIDATION_SCANS).report())
    elif faults := judge.faults_of(draft):
        rejected = output.with_suffix(f".worse{output.suffix}")
        draft.replace(rejected)
        raise ValueError(
            f"the new model {' and '.join(faults)}, so it is saved only in {rejected}. Check your "
            "labels, label scans of more places, or give a lower --rate"
        )
    else:
        draft.replace(output)
    print(f"\nWrote {output}")


def main(words: list[str]) -> None:
    arguments = parse_arguments(words)
    if arguments.output.suffix != ".safetensors":
        raise ValueError(f"{arguments.output}: the name of a model file must end in .safetensors")
    use_cores(arguments)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    # The scratch folder is beside the output, because the copy of the scans may be too large for
    # the system's temporary folder.
    with tempfile.TemporaryDirectory(prefix=".training-", dir=arguments.output.parent) as scratch:
        train(arguments, Path(scratch))
