"""Scores an old and a new model side by side, with `sparseg eval`, and says which is better."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparseg.training import program
from sparseg.training.classes import Class
from sparseg.training.dataset import Dataset, Scan
from sparseg.training.mix import KITTI_HEIGHT
from sparseg.training.score import MIN_CLASS_POINTS
from sparseg.training.simulator import ids
from sparseg.training.simulator.places import simulate

MAX_HELD_BACK_SCANS = 100
SIMULATED_PLACES = ["street", "office", "warehouse", "park"]
SIMULATED_SCANS = 24
# People are recognised by name or by id, because the two models may give them different ids.
HUMANS = ("person", "rider", "bicyclist", "motorcyclist")
# A model is worse if its score falls by more than this many percentage points, or if it loses more
# than this percentage of the people. A smaller fall on a few scans may be chance.
SCORE_TOLERANCE, PEOPLE_TOLERANCE = 1.0, 5.0


def held_back_scans(datasets: list[Dataset]) -> Iterator[tuple[Scan, float]]:
    """Yields at most MAX_HELD_BACK_SCANS scans, each with its sensor's height."""
    scans = [(dataset, path) for dataset in datasets for path in dataset.paths]
    for dataset, path in scans[:: 1 + (len(scans) - 1) // MAX_HELD_BACK_SCANS]:
        yield dataset.read(path), dataset.sensor_height


def simulated_scans() -> Iterator[tuple[Scan, float]]:
    """Yields fixed scenes. Training draws from 2^62 seeds, so in practice it never sees them."""
    for seed in range(SIMULATED_SCANS):
        scan = simulate(seed, SIMULATED_PLACES[seed % len(SIMULATED_PLACES)])
        points = scan.points.copy()
        # A simulated object has uniform reflectivity, which would make it too easy to segment.
        points[:, 3] = np.nan
        labels, instances = scan.ids.astype(np.int64), scan.instances.astype(np.int64)
        yield Scan(points, labels, instances, scan.rings), scan.sensor_height


@dataclass
class Scores:
    """One model's scores on one set of scans. IoUs and F1 are in percent."""

    ious: dict[str, float]
    # The object counts cover only the classes that have objects in the ground truth.
    true_objects: int
    found_objects: int
    false_objects: float
    # People are counted as objects, or as points if the ground truth marks no objects.
    true_people: int
    found_people: int
    people_unit: str

    @property
    def miou(self) -> float:
        return sum(self.ious.values()) / max(len(self.ious), 1)

    @property
    def object_f1(self) -> float:
        claimed = self.found_objects + self.false_objects
        return 200 * self.found_objects / max(self.true_objects + claimed, 1)

    @staticmethod
    def of_report(report: dict[str, Any]) -> "Scores":
        classes = report["classes"]
        judged = [entry for entry in classes if entry["true_points"] >= MIN_CLASS_POINTS]
        objects = {name: it for name, it in (report.get("objects") or {}).items() if it["true"]}
        humans = [
            row
            for row, entry in enumerate(classes)
            if entry["name"] in HUMANS or entry["id"] in ids.HUMANS
        ]
        people = [objects[name] for row in humans if (name := classes[row]["name"]) in objects]
        if people:
            true, found = (sum(it[key] for it in people) for key in ("true", "found"))
        else:
            rows = np.array(report["confusion"])[humans]
            true, found = int(rows.sum()), int(rows[:, humans].sum())
        return Scores(
            ious={entry["name"]: 100 * entry["iou"] for entry in judged},
            true_objects=sum(it["true"] for it in objects.values()),
            found_objects=sum(it["found"] for it in objects.values()),
            false_objects=sum(it["false_per_scan"] for it in objects.values()) * report["scans"],
            true_people=true,
            found_people=found,
            people_unit="people" if people else "people's points",
        )


class Trial:
    """A set of scans on which both models are scored. It is written to a folder for `eval`."""

    def __init__(self, name: str, folder: Path, scans: Iterable[tuple[Scan, float]]) -> None:
        self.name, self.folder = name, folder
        self.count, self.is_boxed = 0, False
        folder.mkdir()
        for scan, height in scans:
            points = scan.points + np.array([0, 0, height - KITTI_HEIGHT, 0], "f4")
            points.tofile(folder / f"{self.count:06}.bin")
            labels = scan.labels | scan.instances << 16
            labels.astype("<u4").tofile(folder / f"{self.count:06}.label")
            self.is_boxed |= bool((scan.labels == ids.NO_BOXED_OBJECT).any())
            self.count += 1

    def score(self, model: Path, classes: list[Class] | None = None) -> Scores:
        """Scores a model. If `classes` are given, only they are scored, by their ids."""
        flags = ["--json", "--floats-per-point=4"]
        level = ["sensor.roll:=0", "sensor.pitch:=0", f"sensor.height:={KITTI_HEIGHT}"]
        for value in [f"model:={json.dumps(str(model))}", 'odom_frame:=""', *level]:
            flags += ["-p", value]
        if classes is not None:
            names = {id: entry.name for entry in classes for id in entry.ids}
            truth_map = self.folder / "truth.yaml"
            truth_map.write_text(json.dumps(names))
            flags.append(f"--truth-map={truth_map}")
        return Scores.of_report(json.loads(program.run("eval", self.folder, *flags)))

    def table(self, old: Scores, new: Scores) -> str:
        rows = [(f"{self.name} ({self.count})", "old", "new")]
        if not self.is_boxed and old.ious:
            rows.append(("  mIoU", f"{old.miou:.1f}", f"{new.miou:.1f}"))
            for name, iou in old.ious.items():
                rows.append((f"    {name}", f"{iou:.1f}", f"{new.ious[name]:.1f}"))
        if old.true_objects:
            rows.append(("  F1 of objects", f"{old.object_f1:.1f}", f"{new.object_f1:.1f}"))
            old_false, new_false = (f"{it.false_objects / self.count:.1f}" for it in (old, new))
            rows.append(("  false objects per scan", old_false, new_false))
        if old.true_people:
            title = f"  {old.people_unit} found, of {old.true_people}"
            rows.append((title, str(old.found_people), str(new.found_people)))
        if len(rows) == 1:
            return f"{self.name} have too few points of the shared classes to compare the models."
        return "\n".join(f"{title:<44}{before:>8}{after:>8}" for title, before, after in rows)

    def is_worse(self, old: Scores, new: Scores) -> bool:
        # Boxes leave most points unlabelled, so an IoU would reward labelling everything a person.
        if self.is_boxed:
            return new.object_f1 < old.object_f1 - SCORE_TOLERANCE
        return new.miou < old.miou - SCORE_TOLERANCE


def has_lost_people(old: Scores, new: Scores) -> bool:
    """Whether the new model finds clearly fewer people. The loss of one person may be chance."""
    lost = old.found_people - new.found_people
    return lost > max(1, PEOPLE_TOLERANCE / 100 * old.true_people)


class Judge:
    """Compares a new model with the old model.

    The old model is scored in the constructor, so that unusable labels are reported before
    training.
    """

    def __init__(
        self,
        folder: Path,
        held_back: list[Dataset],
        old_model: Path,
        shared_classes: list[Class] | None,
        knows_people: bool,
    ) -> None:
        """`shared_classes` are the classes that both models have, or None if their lists match."""
        self.classes = shared_classes
        self.trials = [Trial("Your held-back scans", folder / "own", held_back_scans(held_back))]
        if knows_people:
            self.trials.append(Trial("Simulated scenes", folder / "simulated", simulated_scans()))
        self.old = [trial.score(old_model, shared_classes) for trial in self.trials]

    def faults_of(self, new_model: Path) -> list[str]:
        """Prints both models' scores, and returns the ways in which the new model is worse."""
        faults = []
        for trial, old in zip(self.trials, self.old, strict=True):
            new = trial.score(new_model, self.classes)
            print(f"\n{trial.table(old, new)}")
            if trial is self.trials[0] and trial.is_worse(old, new):
                faults.append(f"is worse on {trial.name.lower()}")
            if has_lost_people(old, new):
                faults.append(f"has lost people in {trial.name.lower()}")
        return faults
