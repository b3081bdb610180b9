"""Fine-tunes a model on your own labels, or trains a new one."""

import json
import math
import shutil
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sparseg.training import native, program
from sparseg.training.augment import THINNEST
from sparseg.training.classes import (
    ID_COUNT,
    IGNORED,
    SEMANTICKITTI_CLASSES,
    Class,
    Targets,
    read_classes,
    uses_standard_ids,
    with_pasting,
)
from sparseg.training.mix import KITTI_HEIGHT, Mix, Source, read_mix, single_dataset
from sparseg.training.model_file import Model
from sparseg.training.network import BUILTIN, UNet
from sparseg.training.options import READING_FLAGS, parse_arguments
from sparseg.training.recipe import sensor_independent
from sparseg.training.score import Scorer
from sparseg.training.simulator import ids
from sparseg.training.simulator.meshes import read_props
from sparseg.training.start import lacks_only_noise, with_classes, with_intensity
from sparseg.training.train import VALIDATION_SCANS, Schedule, Trainer
from sparseg.training.verdict import Judge

NOT_STATED = "not stated"
SIMULATED_BEAMS = [16, 128]
FULL_STEPS, FULL_RATE = 5000, 0.01
# The defaults for fine-tuning. Scans are much alike, so the number of steps grows only with the
# square root of the number of scans.
STEPS_FOR_ONE_SCAN, MIN_STEPS = 40, 200
RATE_FOR_MIN_STEPS = 0.0005
SIMULATED_SHARE = 0.6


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
    print("Levelling the scans and copying their labels, with `sparseg segment`", flush=True)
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
        model = Model(network, recipe, classes, NOT_STATED, NOT_STATED)
    model.origin = arguments.origin or mix.origin or model.origin
    model.licence = arguments.licence or mix.licence or model.licence
    return model


def check_ids(mix: Mix, classes: list[Class]) -> None:
    """Refuses labels if most of them belong to no class."""
    counts = np.zeros(ID_COUNT, np.int64)
    datasets = [source.dataset for source in mix.sources if source.dataset]
    for dataset in datasets:
        for labels in dataset.surveyed_labels():
            counts += np.bincount(labels & 0xFFFF, minlength=ID_COUNT)
    counts[[ids.UNKNOWN, ids.NO_BOXED_OBJECT]] = 0
    is_listed = Targets(classes).table({}) != IGNORED
    if counts[~is_listed].sum() > counts[is_listed].sum():
        unlisted = np.flatnonzero((counts > 0) & ~is_listed)[:20].tolist()
        raise ValueError(
            f"most points have ids that belong to no class, such as {unlisted}; list these ids in "
            "the file of --classes, or map them to the model's classes with --truth-map"
        )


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
    return Judge(folder, held_back, folder / "old.safetensors", scored, uses_standard_ids(classes))


def use_cores(arguments: Namespace) -> None:
    """Sets PyTorch's threads. The C kernels use one core, and leave the rest to prepare samples."""
    torch.set_num_threads(arguments.threads)
    if arguments.device == "cpu" and shutil.which("cc"):
        native.load()
        torch.set_num_threads(1)


def train(arguments: Namespace, scratch: Path) -> None:
    deadline = time.monotonic() + 60 * arguments.minutes
    checkpoint = arguments.output.with_suffix(".checkpoint")
    if arguments.resume and not checkpoint.exists():
        raise ValueError(f"there is no checkpoint {checkpoint}; check -o, or leave out --resume")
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
        check_ids(mix, classes)
    if arguments.simulated is not None:
        mix = with_simulator(mix, arguments.simulated)
    elif start and uses_standard_ids(classes):
        mix = with_simulator(mix, SIMULATED_SHARE)
    judge = judge_of(start, classes, mix, scratch) if start else None

    model = starting_model(arguments, classes, mix)
    model.recipe = replace(model.recipe, beams=[arguments.beams // THINNEST, arguments.beams])
    if any(source.dataset is None for source in mix.sources):
        model.recipe = replace(model.recipe, beams=SIMULATED_BEAMS)
    schedule = schedule_of(arguments, mix, is_fine_tuning=start is not None)
    teacher, props = teacher_of(arguments, model, start), read_props(arguments.meshes)
    trainer = Trainer(model, mix, schedule, arguments.device, props, teacher)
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
    faults = judge.faults_of(draft) if judge else []
    saved = output.with_suffix(f".worse{output.suffix}") if faults else output
    draft.replace(saved)
    model = Model.read(saved)
    # If the classes have changed, the comparison with the old model covers only some of them.
    if judge is None or judge.classes is not None:
        for validation in mix.validations:
            print(f"\n{Scorer(model, validation, VALIDATION_SCANS).report()}")
    if faults:
        raise ValueError(
            f"the new model {' and '.join(faults)}, so it is saved only in {saved}. Check your "
            "labels, label scans of more places, or give a lower --rate"
        )
    print(f"\nWrote {output}. Its licence is {model.licence}; --licence sets another.")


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
