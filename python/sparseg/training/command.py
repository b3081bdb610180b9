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
# For fine-tuning. Scans repeat each other, so the steps grow with the root of their number.
STEPS_FOR_ONE_SCAN, MIN_STEPS = 40, 200
RATE_FOR_MIN_STEPS = 0.0005
SIMULATED_SHARE = 0.6
# They are passed on to `sparseg segment`.
READING_FLAGS = {
    "--topic": "a bag's cloud topic",
    "--poses": "the lidar's poses",
    "--floats-per-point": "of a .bin file",
    "--truth-field": "the clouds' field that holds the true ids; else label",
    "--truth-map": "YAML lines of `ID: CLASS`, if your ids are not the model's",
    "--start": "the first scan, or seconds such as 12.5s",
    "--end": "the first that is left out",
    "--every": "only each Nth",
    "--params-file": "your robot's parameter file",
    "--node": "whose parameters to take from it",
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
    add("--init", type=Path, metavar="MODEL", help="to fine-tune: open, semantickitti or a file")
    add("--classes", type=Path, help="a class list; else --init's, or SemanticKITTI's")
    add("--validate", nargs="+", metavar="NN", help="sequences to hold back; else 08, or each end")

    add = parser.add_argument_group("reading the scans, as `sparseg eval` does").add_argument
    for flag, purpose in READING_FLAGS.items():
        add(flag, dest=flag, action="append", default=[], metavar="VALUE", help=purpose)
    add("-p", "--param", action="append", default=[], metavar="NAME:=VALUE", help="one parameter")

    add = parser.add_argument_group("the run").add_argument
    add("--steps", type=positive, help="else by the number of scans, or 5000 with no --init")
    add("--rate", type=float, help="the peak learning rate; else by --steps, or 0.01")
    add("--sectors", type=positive, default=3, help="parts of scans in a step (default: 3)")
    add("--teacher", type=Path, metavar="MODEL", help="keep what this gets right; else --init")
    add("--simulated", type=share, metavar="SHARE", help="of the samples; else 0.6 with --init")
    add("--meshes", type=Path, metavar="FOLDER", help="for the simulator")
    add("--mix", type=Path, help="a list of data sets in DATA, for a long run")
    add("--minutes", type=float, default=math.inf, help="then pause, and leave a checkpoint")
    add("--resume", action="store_true", help="go on from the checkpoint beside the output")
    add("--seed", type=int, default=0, help="of the first weights and of every sample")
    add("--validate-every", type=positive, default=1000, metavar="STEPS")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--threads", type=positive, default=torch.get_num_threads(), help="the cores to use")
    add("--workers", type=int, help="processes that prepare samples; else one for each other core")

    add = parser.add_argument_group("the model file").add_argument
    add("--voxel-size", type=float, default=0.1, help="metres; --init keeps its own")
    add("--intensity", action=BooleanOptionalAction, help="read it; else as --init does, or yes")
    add("--beams", type=positive, default=64, help="of the sensor")
    add("--origin", help="what it was trained on; else the mix's, or --init's")
    add("--licence", help="else the mix's, or --init's")
    return parser.parse_args(words)


def read_own_data(arguments: Namespace, folder: Path) -> Mix:
    """The scans are levelled as the node levels them, and copied into `folder`."""
    if arguments.classes and getattr(arguments, "--truth-map"):
        raise ValueError("a class list has its own ids; leave out --truth-map, or --classes")
    flags = [f"{flag}={value}" for flag in READING_FLAGS for value in getattr(arguments, flag)]
    flags += [f"--param={value}" for value in arguments.param]
    # The copy has intensity only if the model that made it reads that.
    if arguments.init and not arguments.intensity:
        flags.append(f"--param=model:={json.dumps(str(arguments.init))}")
    data = arguments.data.absolute()
    program.run("segment", data, "--dataset", "-o", folder, *flags, shows_log=True)
    return single_dataset(folder, arguments.validate, None, training=True)


def starting_model(arguments: Namespace, classes: list[Class], mix: Mix) -> Model:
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
    """The simulator's labels have SemanticKITTI's ids."""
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
        suited = round(STEPS_FOR_ONE_SCAN * math.sqrt(scans))
        steps = arguments.steps or min(max(suited, MIN_STEPS), FULL_STEPS)
        # A longer run has the time to settle after larger steps.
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
    if arguments.teacher:
        teacher = Model.read(arguments.teacher)
        if lacks_only_noise(teacher, model.classes):
            return with_classes(teacher, model.classes)
        return teacher
    if start and start.classes == model.classes and start.recipe.features == model.recipe.features:
        return start
    return None


def judge_of(start: Model, classes: list[Class], mix: Mix, folder: Path) -> Judge | None:
    """`None` if the two models have no class in common."""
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
    """On a CPU our C kernels take one core, and leave the others to prepare samples."""
    torch.set_num_threads(arguments.threads)
    if arguments.device == "cpu" and shutil.which("cc"):
        native.load()
        torch.set_num_threads(1)


def train(arguments: Namespace, scratch: Path) -> None:
    deadline = time.monotonic() + 60 * arguments.minutes
    torch.manual_seed(arguments.seed)
    # A mix is a recipe of its own, and gets none of the defaults of fine-tuning.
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
        print(f"Paused at {where}; --resume goes on")
        return
    draft = scratch / "new.safetensors"
    model.write(draft)
    deliver(draft, arguments.output, judge, mix)


def deliver(draft: Path, output: Path, judge: Judge | None, mix: Mix) -> None:
    if judge is None:
        draft.replace(output)
        for validation in mix.validations:
            print(Scorer(Model.read(output), validation, VALIDATION_SCANS).report())
    elif faults := judge.faults_of(draft):
        rejected = output.with_suffix(f".worse{output.suffix}")
        draft.replace(rejected)
        raise ValueError(
            f"the new model {' and '.join(faults)}, so it is only in {rejected}. Check your "
            "labels, label scans of more places, or give a lower --rate"
        )
    else:
        draft.replace(output)
    print(f"\nWrote {output}")


def main(words: list[str]) -> None:
    arguments = parse_arguments(words)
    if arguments.output.suffix != ".safetensors":
        raise ValueError(f"{arguments.output}: a model's name must end in .safetensors")
    use_cores(arguments)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the copy of the scans may be too large for the temporary folder.
    with tempfile.TemporaryDirectory(prefix=".training-", dir=arguments.output.parent) as scratch:
        train(arguments, Path(scratch))
