"""Scores a model on cases in which models are often weak.

Thin objects, rough ground, corridors and stacked sweeps are simulated. A wrong sensor height is
tested on real scans.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from sparseg.training.dataset import Dataset, find_scans
from sparseg.training.mix import KITTI_HEIGHT, Validation
from sparseg.training.model_file import Model
from sparseg.training.score import AS_IT_IS, Scorer
from sparseg.training.simulator import ids, thin
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Floor
from sparseg.training.simulator.places import simulate
from sparseg.training.simulator.scene import Scene, SimulatedScan
from sparseg.training.simulator.sensors import random_sensor
from sparseg.training.simulator.solids import Maker, Material, Thing

FIRST_SEED = 10**12
THIN_MAKERS: list[Maker] = [thin.chain, thin.wires, thin.handrail, thin.mesh_fence, thin.twigs]
HEIGHT_ERRORS_M = (-0.05, 0.0, 0.05)


def predict(model: Model, scan: SimulatedScan) -> NDArray[np.int64]:
    points = scan.points.copy()
    points[:, 2] += scan.sensor_height - model.recipe.sensor_height
    class_ids = np.array([entry.id for entry in model.classes])
    return class_ids[model.logits(torch.from_numpy(points)).argmax(1).numpy()]


def thin_thing(make: Maker, seed: int) -> SimulatedScan:
    """Scans a thin object that crosses the path 3 to 10 m from a random lidar, before a wall."""
    dice, wall = Dice(seed), Thing()
    scene = Scene(dice, Floor(), random_sensor(dice, dice.chance(0.5)), (0, 0), 0, 1.5)
    scene.build(make, (dice.uniform(3, 10), 0), dice.gauss(math.pi / 2, 0.3), math.inf)
    wall.box((0, 0, 2), (0.1, 20, 2), Material(ids.BUILDING))
    scene.build(lambda _: wall, (18, 0), 0, math.inf)
    return scene.scan()


def thin_called_noise(model: Model, make: Maker) -> float:
    """Returns the percentage of an object's points, posts included, that are labelled as noise."""
    called = []
    for scan in (thin_thing(make, FIRST_SEED + number) for number in range(30)):
        is_object = ~np.isin(scan.ids, [ids.ROAD, ids.BUILDING])
        called.append(predict(model, scan)[is_object] == ids.NOISE)
    return 100 * float(np.concatenate(called).mean())


def ground_miou(model: Model, place: str, sweeps: int = 1) -> float:
    """Returns the mIoU of two classes: ground and everything else."""
    counts = np.zeros(4)
    for number in range(12):
        scan = simulate(FIRST_SEED + number, place, view=1.5, sweeps=sweeps)
        if len(scan.ids):
            is_true, is_called = (
                np.isin(it, ids.GROUND) for it in (scan.ids, predict(model, scan))
            )
            counts += np.bincount(2 * is_true + is_called, minlength=4)
    rest, false, missed, ground = counts
    return float(50 * sum(right / (right + false + missed) for right in (rest, ground)))


def accuracies(model: Model, sequence: Path) -> list[float]:
    """Returns the accuracy with each error in HEIGHT_ERRORS_M."""
    dataset, found = Dataset(tuple(find_scans(sequence, ".")), KITTI_HEIGHT), []
    for error in HEIGHT_ERRORS_M:
        wrong = Validation("", [replace(dataset, sensor_height=KITTI_HEIGHT + error)])
        found.append(Scorer(model, wrong).classes(AS_IT_IS).accuracy)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path, help="a SemanticKITTI sequence's folder")
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    model = Model.read(arguments.model)
    for make in THIN_MAKERS:
        print(f"{make.__name__} called noise: {thin_called_noise(model, make):.1f}%")
    for place, sweeps in [("off-road", 1), ("corridor", 1), ("street", 1), ("street", 10)]:
        print(f"{place}, {sweeps} sweep(s): ground mIoU {ground_miou(model, place, sweeps):.1f}")
    for error, accuracy in zip(HEIGHT_ERRORS_M, accuracies(model, arguments.sequence), strict=True):
        print(f"height off by {error:+.2f} m: accuracy {accuracy:.1f}")


if __name__ == "__main__":
    main()
