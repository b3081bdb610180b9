"""The classes of a model, and the training targets that labels stand for."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

from sparseg.training.simulator.ids import (
    GROUND,
    NO_BOXED_OBJECT,
    NOISE,
    OTHER_GROUND,
    PERSON,
    UNKNOWN,
)

SEMANTICKITTI_CLASSES = Path(__file__).with_name("semantickitti.yaml")
IGNORED = -1
ID_COUNT = 1 << 16
# Maps a label id to the ids that it may stand for.
IdSets = dict[int, list[int]]


@dataclass(frozen=True)
class Class:
    name: str
    id: int
    color: list[int]
    also: list[int] = field(default_factory=list)
    paste: bool = field(default=False, compare=False)  # This flag is not saved in a model file.
    group: str | None = None

    @property
    def ids(self) -> list[int]:
        """All the label ids that count as this class."""
        return [self.id, *self.also]

    @property
    def is_noise(self) -> bool:
        if self.group is None:
            return self.name.lower() == "noise"
        return self.group == "noise"


def read_classes(path: Path) -> list[Class]:
    try:
        classes = [Class(**entry) for entry in yaml.safe_load(path.read_bytes())]
    except (TypeError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not a class list like semantickitti.yaml: {error}") from error
    for entry in classes:
        if not all(isinstance(id, int) and 0 <= id < ID_COUNT for id in entry.ids):
            raise ValueError(f"{path}: each id of {entry.name} must be from 0 to {ID_COUNT - 1}")
        if entry.group not in (None, "ground", "static", "movable", "noise"):
            raise ValueError(
                f"{path}: the group of {entry.name} must be ground, static, movable or noise"
            )
    return classes


def with_pasting(classes: list[Class]) -> list[Class]:
    """Sets `paste` for riders, and for the classes that have it in semantickitti.yaml."""
    listed = read_classes(SEMANTICKITTI_CLASSES)
    names = {entry.name for entry in listed if entry.paste} | {"rider"}
    return [replace(entry, paste=entry.name in names) for entry in classes]


def uses_standard_ids(classes: list[Class]) -> bool:
    """Whether the classes seem to use SemanticKITTI's ids, as the simulator's labels do."""
    return any(entry.id == PERSON and entry.name == "person" for entry in classes)


def standard_ids(classes: list[Class]) -> list[int]:
    """Returns the SemanticKITTI id that each class stands for, or UNKNOWN if there is none.

    Training treats people, vehicles, ground and noise in special ways. A user's ids may mean
    something else, so the class's name or group decides where it can.
    """
    id_of_name = {entry.name: entry.id for entry in read_classes(SEMANTICKITTI_CLASSES)}

    def standard_id(entry: Class) -> int:
        if entry.is_noise:
            return NOISE
        if entry.name in id_of_name:
            return id_of_name[entry.name]
        if entry.group == "ground" and entry.id not in GROUND:
            return OTHER_GROUND
        return UNKNOWN if entry.id == NOISE else entry.id

    return [standard_id(entry) for entry in classes]


def index_of_id(id_lists: list[list[int]]) -> NDArray[np.int64]:
    """Returns a table from each id to the index of the list that holds it, or to IGNORED."""
    table = np.full(ID_COUNT, IGNORED)
    for index, ids in enumerate(id_lists):
        table[ids] = index
    return table


class Targets:
    """Numbers the training targets.

    A target is the set of classes that a label allows. The first targets are the single classes, so
    target i is class i. Larger sets are added by `table`.
    """

    def __init__(self, classes: list[Class]) -> None:
        self.classes = classes
        self._sets = [frozenset([index]) for index in range(len(classes))]

    def outside(self, boxed_ids: set[int]) -> IdSets:
        """Returns the id set for points outside all boxes: every class that is not boxed."""
        others = [c.id for c in self.classes if not boxed_ids & set(c.ids)]
        return {NO_BOXED_OBJECT: others} if boxed_ids else {}

    def table(self, id_sets: IdSets) -> NDArray[np.int64]:
        """Returns a table from each id to its target. An id in `id_sets` allows several classes."""
        class_of_id = index_of_id([entry.ids for entry in self.classes])
        table = class_of_id.copy()
        for set_id, ids in id_sets.items():
            members = frozenset(class_of_id[ids].tolist()) - {IGNORED}
            if members and members not in self._sets:
                self._sets.append(members)
            table[set_id] = self._sets.index(members) if members else IGNORED
        return table

    def membership(self) -> NDArray[np.float32]:
        """Returns a [target, class] matrix that is 1 where the target holds the class."""
        rows = [[index in members for index in range(len(self.classes))] for members in self._sets]
        return np.array(rows, np.float32)
