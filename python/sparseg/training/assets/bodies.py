"""Posed and roughly clothed people of every age and build, from the body model Anny."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import anny
import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sparseg.training.assets.export import export
from sparseg.training.simulator import people
from sparseg.training.simulator.dice import Dice

Vectors = NDArray[np.float64]
POSES: dict[str, list[Callable[[Dice], people.Pose]]] = {
    "standing": [*(people.walking, people.standing) * 2, people.gesturing],
    "seated": [people.seated],
    "crouching": [people.crouching, people.crouching, people.bending, people.on_the_ground],
    "lying": [people.lying],
}
SHARES = {"standing": 5, "seated": 2, "crouching": 2, "lying": 1}
# Anny's bodies face along -y, but the simulator's objects face along x.
TO_SIMULATOR = Rotation.from_euler("z", math.pi / 2)
# Each limb's two bones, and the joint where it ends.
LEG, ARM = ("upperleg01", "lowerleg01", "foot"), ("upperarm01", "lowerarm01", "wrist")


class Bodies:
    def __init__(self) -> None:
        self.model = anny.Anny(topology="notoes_collapse10pc", skinning_method="lbs")
        self.bones = {name: index for index, name in enumerate(self.model.bone_labels)}
        self.faces = self.model.get_triangular_faces().numpy()
        self.bone_of_vertex = self.model.vertex_bone_indices.numpy()
        self.bone_weights = self.model.vertex_bone_weights.numpy()
        arms = [i for name, i in self.bones.items() if re.search("arm|wrist|finger|carpal", name)]
        self.is_arm = (np.isin(self.bone_of_vertex, arms) * self.bone_weights).sum(1) > 0.5

    def body(self, dice: Dice, pose: people.Pose) -> trimesh.Trimesh:
        shape = {name: dice.random() for name in self.model.phenotype_labels}
        shape["age"] = dice.uniform(0.15, 0.45) if dice.chance(0.12) else dice.uniform(0.55, 1)
        shape["height"] = dice.uniform(0.15, 0.55)
        rest = self.model(phenotype_kwargs=shape)
        vertices = TO_SIMULATOR.apply(rest["rest_vertices"][0].numpy())
        joints = TO_SIMULATOR.apply(rest["rest_bone_poses"][0, :, :3, 3].numpy())
        turns = self._turns(dice, pose, joints)
        posed = self._skin(self._clothe(dice, vertices, joints), joints, turns)
        if pose.lean < -1:
            # A lying person may be on the back, a side or the front.
            posed = Rotation.from_euler("x", dice.choice([0, 0, 1.5, -1.5, 3.1])).apply(posed)
        # An arm that would reach below the ground is flattened onto the ground.
        posed[:, 2] = np.maximum(posed[:, 2], posed[~self.is_arm, 2].min())
        return trimesh.Trimesh(posed, self.faces, process=False)

    def _clothe(self, dice: Dice, vertices: Vectors, joints: Vectors) -> Vectors:
        """Moves the skin outwards to imitate trousers, a top or a long coat, and hair."""
        z, neck = vertices[:, 2], joints[self.bones["neck01"], 2]
        hem = joints[self.bones["upperleg01.L"], 2] - dice.choice([-0.05, 0.05, 0.1, 0.35])
        trousers, top, hair = (dice.uniform(0.004, most) for most in (0.03, 0.05, 0.03))
        thickness = np.select([z < hem, z < neck], [trousers, top], hair)
        normals = trimesh.Trimesh(vertices, self.faces, process=False).vertex_normals
        return vertices + normals * thickness[:, None]

    def _turns(self, dice: Dice, pose: people.Pose, joints: Vectors) -> dict[str, Rotation]:
        """Returns the rotation of some bones from their rest pose, in the world frame."""
        twist = Rotation.from_euler("zx", [dice.gauss(0, 0.15), dice.gauss(0, 0.05)])
        torso = Rotation.from_euler("y", pose.lean) * twist
        turns = {
            "root": Rotation.from_euler("y", pose.lean * (1 if pose.lean < -1 else 0.5)),
            "spine04": torso,
            "neck01": torso * Rotation.from_euler("zy", [dice.gauss(0, 0.4), dice.gauss(0.1, 0.2)]),
        }
        for side, sign, leg, arm in zip("LR", (1, -1), pose.legs, pose.arms, strict=True):
            raised = dice.uniform(0.3, 2) if dice.chance(0.12) else dice.uniform(0.08, 0.3)
            limbs = [
                (LEG, leg, (dice.uniform(0, 0.2), dice.gauss(0.03, 0.05))),
                (ARM, arm, (raised, dice.gauss(0, 0.3))),
            ]
            for names, swings, spreads in limbs:
                ends = joints[[self.bones[f"{name}.{side}"] for name in names]]
                for name, bone, swing, spread in zip(
                    names, np.diff(ends, axis=0), swings, spreads, strict=False
                ):
                    wanted = [math.sin(swing), sign * spread, -math.cos(swing)]
                    turns[f"{name}.{side}"] = Rotation.align_vectors([wanted], [bone])[0]
        return turns

    def _skin(self, vertices: Vectors, joints: Vectors, turns: dict[str, Rotation]) -> Vectors:
        """Applies linear blend skinning. A bone that is not in `turns` follows its parent."""
        matrices, moved = np.zeros((len(joints), 3, 3)), joints.copy()
        for name, bone in self.bones.items():
            parent = self.model.bone_parents[bone]
            matrices[bone] = turns[name].as_matrix() if name in turns else matrices[parent]
            if parent >= 0:
                moved[bone] = moved[parent] + matrices[parent] @ (joints[bone] - joints[parent])
        bones = self.bone_of_vertex
        each = np.einsum("vbij,vbj->vbi", matrices[bones], vertices[:, None] - joints[bones])
        return ((each + moved[bones]) * self.bone_weights[..., None]).sum(1)


def generate(count: int, folder: Path) -> None:
    bodies = Bodies()
    for seed in range(count):
        dice = Dice(seed)
        (kind,) = dice.choices(list(SHARES), list(SHARES.values()))
        export(bodies.body(dice, dice.choice(POSES[kind])(dice)), folder, kind, f"anny-{seed}")
