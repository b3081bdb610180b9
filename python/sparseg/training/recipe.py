"""Turns points into the network's input. `src/sparse/encoding.rs` reads the same description."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sparseg.training.sparse import Groups, pack

# The only rounding, origin and reduction that `Recipe.quantize` implements.
QUANTISATION = ("floor", "sensor", "average")


@dataclass(frozen=True)
class Feature:
    source: str
    scale: float = 1.0
    limit: float | None = None  # The largest magnitude that the scaled value may have.


INTENSITY_FEATURES = [Feature("intensity", 3.0, 3.0), Feature("has_intensity")]


@dataclass
class Voxels:
    keys: Tensor
    features: Tensor
    voxel_of_point: Tensor


@dataclass(frozen=True)
class Recipe:
    voxel_size: float
    features: list[Feature]
    sensor_height: float
    intensity_max: float = 1.0
    rounding: str = "floor"
    origin: str = "sensor"
    reduction: str = "average"
    beams: list[int] | None = None

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Recipe":
        if (fields["rounding"], fields["origin"], fields["reduction"]) != QUANTISATION:
            raise ValueError(
                "the training tools cannot use an imported model; train it in its own framework"
            )
        return Recipe(**{**fields, "features": [Feature(**f) for f in fields["features"]]})

    def quantize(self, clouds: list[Tensor]) -> Voxels:
        """Each cloud is [points, 4]: x, y, z and an intensity that is NaN where there is none."""
        points = torch.cat(clouds)
        sizes = torch.tensor([len(cloud) for cloud in clouds], device=points.device)
        # Given a plain number, PyTorch may multiply by its reciprocal, which rounds differently.
        scaled = points[:, :3] / points.new_full((3,), self.voxel_size)
        cells = scaled.floor()
        keys = pack(torch.repeat_interleave(sizes), cells.long())
        keys, voxel_of_point = keys.unique(return_inverse=True)
        features = self._features(points, scaled - cells - 0.5)
        means = Groups(voxel_of_point, len(keys)).reduce(features, "mean")
        return Voxels(keys, means, voxel_of_point)

    def _features(self, points: Tensor, offsets: Tensor) -> Tensor:
        x, y, z, intensity = points.T
        sources = {
            "x": x,
            "y": y,
            "z": z,
            "offset_x": offsets[:, 0],
            "offset_y": offsets[:, 1],
            "offset_z": offsets[:, 2],
            "height": z + self.sensor_height,
            "range": (x * x + y * y).sqrt(),
            "intensity": intensity.nan_to_num(0.0),
            "has_intensity": (~intensity.isnan()).float(),
            "one": torch.ones_like(x),
        }
        columns = []
        for feature in self.features:
            column = sources[feature.source] * feature.scale
            columns.append(column.clamp(-feature.limit, feature.limit) if feature.limit else column)
        return torch.stack(columns, 1)


def sensor_independent(voxel_size: float, sensor_height: float, intensity: bool = True) -> Recipe:
    """Returns a recipe that depends little on the sensor.

    It has no absolute x or y. Height is clamped at 3 m and range at 50 m, because other lidars see
    much higher and farther than those in the training data.
    """
    features = [
        *(Feature(f"offset_{axis}", 2.0) for axis in "xyz"),
        Feature("height", 1.0, 3.0),
        Feature("range", 0.04, 2.0),
        *(INTENSITY_FEATURES if intensity else []),
        Feature("one"),
    ]
    return Recipe(voxel_size, features, sensor_height)
