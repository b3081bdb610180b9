"""Labels for each point from 3D boxes, in KITTI's and OpenPCDet's text forms."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
UNKNOWN, NO_BOXED_OBJECT = 0, 1001
# Metres. Boxes are drawn roughly: their lowest part is often ground, and limbs stick out.
SOLE, RIM = 0.12, 0.3
KITTI_IMAGE = (1242, 375)
# SemanticKITTI's ids for the names that data sets give their boxes, in lower case.
IDS = {
    **dict.fromkeys(["car", "van", "vehicle"], 10),
    **dict.fromkeys(["pedestrian", "person", "person_sitting"], 30),
    **dict.fromkeys(["cyclist", "bicyclist", "rider"], 31),
    **dict.fromkeys(["trailer", "other_vehicle", "other-vehicle"], 20),
    **{"bicycle": 11, "bus": 13, "motorcycle": 15, "tram": 16, "truck": 18, "motorcyclist": 32},
    **dict.fromkeys(["misc", "dontcare"], UNKNOWN),
}


@dataclass(frozen=True)
class Box:
    id: int
    is_kitti: bool
    numbers: tuple[float, ...]


def read_boxes(path: Path, ids: dict[str, int]) -> list[Box]:
    boxes = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), start=1):
        if not (words := line.split()):
            continue
        is_kitti = len(words) in (15, 16)
        name = words.pop(0 if is_kitti else -1)
        try:
            numbers = tuple(map(float, words))
        except ValueError:
            numbers = ()
        if len(numbers) != (len(words) if is_kitti else 7) or not np.isfinite(numbers).all():
            raise ValueError(
                f"{path}, line {number}: expected `x y z length width height heading name`, or "
                "KITTI's 15 columns"
            )
        if name.lower() not in ids:
            raise ValueError(
                f"{path}, line {number}: no class is called {name}; use one of {', '.join(ids)}"
            )
        boxes.append(Box(ids[name.lower()], is_kitti, numbers))
    return boxes


class Camera:
    """KITTI's boxes are in its left camera's frame, and only what that camera sees is boxed."""

    def __init__(self, calibration: Path) -> None:
        if not calibration.exists():
            raise ValueError(f"KITTI's boxes need {calibration}, which places the camera")
        lines = (line.split(":") for line in calibration.read_text("utf-8-sig").splitlines())
        try:
            rows = {line[0]: np.array(line[1].split(), float) for line in lines if len(line) == 2}
            self.from_lidar = rows["R0_rect"].reshape(3, 3) @ rows["Tr_velo_to_cam"].reshape(3, 4)
            self.projection = rows["P2"].reshape(3, 4)
        except (KeyError, ValueError) as error:
            raise ValueError(f"{calibration} must hold P2, R0_rect and Tr_velo_to_cam") from error

    def points(self, xyz: Floats) -> Floats:
        return xyz @ self.from_lidar[:, :3].T + self.from_lidar[:, 3]

    def sees(self, xyz: Floats, window: tuple[float, ...]) -> NDArray[np.bool_]:
        """`window` is left, top, right and bottom, in pixels."""
        u, v, depth = (self.points(xyz) @ self.projection[:, :3].T + self.projection[:, 3]).T
        left, top, right, bottom = (edge * depth for edge in window)
        return (depth > 0) & (u >= left) & (u <= right) & (v >= top) & (v <= bottom)


def _in_box_frame(xyz: Floats, box: Box, camera: Camera | None) -> tuple[Floats, Floats]:
    """The points along the box's length, width and height from its centre, and its half size."""
    if camera:
        height, width, length, *foot, heading = box.numbers[7:14]
        right, down, ahead = (camera.points(xyz) - foot).T
        x, y, z, heading = right, ahead, -down - height / 2, -heading
    else:
        *centre, length, width, height, heading = box.numbers
        x, y, z = (xyz - centre).T
    cos, sin = np.cos(heading), np.sin(heading)
    local = np.stack([cos * x + sin * y, cos * y - sin * x, z], 1)
    return local, np.array([length, width, height]) / 2


def label_points(xyz: Floats, path: Path, ids: dict[str, int]) -> NDArray[np.int64]:
    """As in a .label file, with the number of the box as the instance."""
    boxes = read_boxes(path, ids)
    labels = np.full(len(xyz), NO_BOXED_OBJECT)
    camera = None
    if path.parent.name == "label_2" or any(box.is_kitti for box in boxes):
        if not all(box.is_kitti for box in boxes):
            raise ValueError(f"{path} has a line that is not in KITTI's form; use one form")
        camera = Camera(path.parent.parent / "calib" / path.name)
        labels[~camera.sees(xyz, (0, 0, *KITTI_IMAGE))] = UNKNOWN
    for instance, box in enumerate(boxes, start=1):
        if camera and box.numbers[7] < 0:
            # DontCare marks a part of the picture, and has no size.
            labels[camera.sees(xyz, box.numbers[3:7]) & (labels == NO_BOXED_OBJECT)] = UNKNOWN
            continue
        local, half_size = _in_box_frame(xyz, box, camera)
        beyond = (np.abs(local) - half_size).max(1)
        labels[(beyond <= RIM) & (labels == NO_BOXED_OBJECT)] = UNKNOWN
        if box.id != UNKNOWN:
            labels[(beyond <= 0) & (local[:, 2] > SOLE - half_size[2])] = box.id | instance << 16
    return labels
