"""The data that a run trains and validates on: one data set, or several from a YAML file."""

import glob
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from sparseg.training.classes import IdSets
from sparseg.training.dataset import (
    PREDICTIONS,
    Dataset,
    find_scans,
    group_by_place,
    is_prediction,
    label_path,
)
from sparseg.training.simulator.places import PLACES

KITTI_HEIGHT = 1.73


@dataclass(frozen=True)
class Source:
    dataset: Dataset | None  # None for the simulator.
    share: float = 1.0
    sets: IdSets = field(default_factory=dict)
    places: list[str] = field(default_factory=lambda: list(PLACES))  # The places to simulate.
    lends_objects: bool = True  # Whether its objects may be pasted into other scans.


@dataclass(frozen=True)
class Validation:
    name: str
    datasets: list[Dataset]
    groups: dict[str, list[int]] | None = None  # Groups of ids to score in place of the classes.
    # If set, the score counts the people found, who have these ids.
    people: list[int] | None = None
    sets: IdSets = field(default_factory=dict)


@dataclass(frozen=True)
class Mix:
    sources: list[Source]
    validations: list[Validation]
    # These two are written into the model that is trained on this mix.
    origin: str | None = None
    licence: str | None = None


def _dataset(
    root: Path, folders: list[str], scans: list[str] | None = None, **mount: Any
) -> Dataset:
    paths: list[Path] = []
    for pattern in folders:
        if not (found := find_scans(root, pattern)):
            folder = root / pattern / "velodyne"
            raise ValueError(f"{folder} holds no .bin scans; check the path and the sequences")
        paths += found
    if scans is not None:
        if missing := set(scans) - {path.stem for path in paths}:
            raise ValueError(
                f"{folders} has no scan {missing.pop()!r}; check the name, and put it in quotes"
            )
        paths = [path for path in paths if path.stem in scans]
    dataset = Dataset(tuple(paths), **mount)
    labelled = [path for path in paths if not is_prediction(label_path(path, dataset.labels))]
    if not labelled:
        listing = label_path(paths[0], dataset.labels).with_name(PREDICTIONS)
        raise ValueError(
            f"the labels in {listing.parent} are sparseg's own predictions. Correct them, and "
            f"then delete {listing}, or only its lines for the corrected scans"
        )
    if len(labelled) < len(paths):
        print(f"Left out {len(paths) - len(labelled)} scans that have only predicted labels")
    return replace(dataset, paths=tuple(labelled))


def _without_validation_scans(mix: Mix) -> Mix:
    held = {p.resolve() for v in mix.validations for d in v.datasets for p in d.paths}
    sources = []
    for source in mix.sources:
        if source.dataset:
            paths = tuple(path for path in source.dataset.paths if path.resolve() not in held)
            source = replace(source, dataset=replace(source.dataset, paths=paths))
        if not source.dataset or source.dataset.paths:
            sources.append(source)
    return replace(mix, sources=sources)


def single_dataset(
    root: Path, validate: list[str] | None, height: float | None, training: bool
) -> Mix:
    """Makes a mix of the sequences in `root`.

    If `validate` is None, sequence 08 is held back. If there is no sequence 08, or no other
    sequence to train on, the last fifth of each sequence is held back.
    """

    def sequence(name: str) -> Dataset:
        recorded = root / "sequences" / name / "height.txt"
        found = float(recorded.read_text("utf-8-sig")) if recorded.exists() else KITTI_HEIGHT
        return _dataset(root, [f"sequences/{glob.escape(name)}"], sensor_height=height or found)

    def has_truth(folder: Path) -> bool:
        return not all(map(is_prediction, folder.glob("*.label")))

    folders = list(root.glob("sequences/*/labels"))
    labelled = sorted(folder.parent.name for folder in folders if has_truth(folder))
    if folders and not labelled:
        raise ValueError(
            "no scan has ground truth. Give scans with labels or boxes, or name their field with "
            f"--truth-field. If you have corrected predicted labels, delete their {PREDICTIONS}"
        )
    if not labelled:
        raise ValueError(f"{root} has no sequences/NN/labels; give the data set's root folder")
    if absent := set(validate or []) - set(labelled):
        raise ValueError(
            f"--validate names sequence {absent.pop()}, but the labelled sequences are {labelled}"
        )
    if validate is None and ("08" not in labelled or (training and len(labelled) == 1)):
        datasets = [sequence(name) for name in labelled]
        ends = [replace(d, paths=d.paths[len(d.paths) * 4 // 5 :]) for d in datasets]
        validation = Validation("The last fifth of each sequence", ends)
    else:
        names = validate or ["08"]
        datasets = [sequence(name) for name in labelled if training and name not in names]
        validation = Validation(f"Sequence {', '.join(names)}", [sequence(n) for n in names])
    # Boxed objects are not pasted, because a box also holds parts of whatever is beside the object.
    sources = [
        Source(dataset, len(group_by_place(dataset.paths)), lends_objects=not dataset.boxed_ids())
        for dataset in datasets
    ]
    mix = _without_validation_scans(Mix(sources, [validation]))
    if training and not mix.sources:
        raise ValueError(
            "all labelled scans are held back for scoring, so none is left to train on; label more "
            "scans, or name fewer sequences with --validate"
        )
    return mix


def read_mix(path: Path, root: Path, training: bool) -> Mix:
    def source(data: Any, sets: IdSets | None = None, **rest: Any) -> Source:
        dataset = None if data == "simulator" else _dataset(root, **data)
        if unknown := set(rest.get("places", [])) - set(PLACES):
            raise ValueError(
                f"{path}: {unknown.pop()} is not a simulated place; choose from {', '.join(PLACES)}"
            )
        return Source(dataset, sets={**document.get("sets", {}), **(sets or {})}, **rest)

    def validation(data: list[dict[str, Any]], **rest: Any) -> Validation:
        datasets = [_dataset(root, **entry) for entry in data]
        return Validation(datasets=datasets, sets=document.get("sets", {}), **rest)

    try:
        document = yaml.safe_load(path.read_bytes())
        if unknown := set(document) - {"origin", "licence", "sets", "train", "validate"}:
            raise KeyError(unknown.pop())
        sources = [source(**entry) for entry in document["train"]] if training else []
        validations = [validation(**entry) for entry in document["validate"]]
        mix = _without_validation_scans(
            Mix(sources, validations, document.get("origin"), document.get("licence"))
        )
    except (TypeError, KeyError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not a valid mix (see docs/training.md): {error}") from error
    if training and not mix.sources:
        raise ValueError(f"every scan of {path} is under `validate`; leave some to train on")
    return mix
