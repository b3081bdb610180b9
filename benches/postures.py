"""Counts the seated, crouching and lying people that a model finds in simulated offices.

The bodies and the furniture come from the held-out meshes, which training never uses.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from sparseg.training.model_file import Model
from sparseg.training.objects import MIN_POINTS
from sparseg.training.simulator import clutter, ids, people
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.meshes import find_meshes
from sparseg.training.simulator.places import simulate
from sparseg.training.simulator.props import OBJECTS, Props
from sparseg.training.simulator.solids import Maker, Thing

MAKERS: dict[str, list[Maker]] = {
    "seated": [clutter.seat, clutter.sitter],
    "crouching": [people.person],
    "lying": [people.person],
}
FIRST_SEED, ROOMS = 10**12, 80


class OnePosture(Props):
    def __init__(self, folder: Path, posture: str) -> None:
        meshes = find_meshes(folder, held_out=True)
        super().__init__({k: meshes[k] for k in (*OBJECTS, posture) if k in meshes}, share=1)
        self.makers = MAKERS[posture]

    def make(self, plain: Maker, dice: Dice) -> Thing:
        thing = super().make(plain, dice)
        is_other = plain not in self.makers and ids.PERSON in thing.placed((0, 0, 0), 0)["label"]
        return Thing() if is_other else thing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    for posture in MAKERS:
        props = OnePosture(arguments.meshes, posture)
        scans = [simulate(FIRST_SEED + room, "office", props=props) for room in range(ROOMS)]
        for path in arguments.models:
            model, found = Model.read(path), []
            is_human = np.isin([entry.id for entry in model.classes], ids.HUMANS)
            for scan in scans:
                points = scan.points.copy()
                points[:, 2] += scan.sensor_height - model.recipe.sensor_height
                is_called_human = is_human[model.logits(torch.from_numpy(points)).argmax(1)]
                instances = scan.instances[scan.ids == ids.PERSON]
                sizes, hits = (
                    np.bincount(instances),
                    np.bincount(instances, is_called_human[scan.ids == ids.PERSON]),
                )
                found += list((2 * hits > sizes)[sizes >= MIN_POINTS])
            print(f"{path.stem}, {posture}: {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main()
