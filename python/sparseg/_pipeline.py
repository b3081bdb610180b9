"""`Segmenter`, which labels points, and `Pipeline`, which also maps and tracks."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparseg import _native
from sparseg._clouds import to_cloud
from sparseg._reading import Scan
from sparseg._results import Class, Grid, Labels, Object, Result

Path = str | os.PathLike[str]
PERIOD = 0.1  # The assumed time between scans that have no stamp, in seconds.
# The path of the parameter file, and the parameters as `NAME:=VALUE` strings.
_Settings = tuple[str | None, list[str]]
# Pipelines that this process inherited in a fork. They are never freed, because freeing one could
# wait for a thread that exists only in the parent.
_inherited: list[_native.Pipeline] = []


def _assignments(params: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Turns nested parameters into `NAME:=VALUE` strings. Values are JSON, which is valid YAML."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else os.fspath(value)

    for name, value in params.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}:={json.dumps(value, default=plain, ensure_ascii=False)}"


class _PipelineBase:
    """The settings, pickling and fork handling that `Segmenter` and `Pipeline` share."""

    _only_labels: bool

    def __init__(
        self,
        model: Path | None = None,
        params: Mapping[str, Any] | None = None,
        params_file: Path | None = None,
    ) -> None:
        """`model` is `semantickitti`, `open` or the path of a model file.

        `params` holds the node's parameters, as in `{"sensor.height": 0.4}`. They override the
        values in `params_file`, which is a ROS parameter file.
        """
        chosen = {**(params or {}), **({} if model is None else {"model": model})}
        # Paths are made absolute, because a pickled copy may run in another working folder.
        if isinstance(file := chosen.get("model"), str | os.PathLike) and os.path.isfile(file):
            chosen["model"] = os.path.abspath(file)
        params_file = None if params_file is None else os.path.abspath(params_file)
        self.__setstate__((params_file, list(_assignments(chosen))))

    def __getstate__(self) -> _Settings:
        """Only the settings are pickled, so a copy has no memory of earlier scans."""
        return self._settings

    def __setstate__(self, settings: _Settings) -> None:
        self._settings = settings
        self._native = _native.Pipeline(*settings, self._only_labels)
        self._process_id = os.getpid()
        self._stamp = 1 - PERIOD
        self.classes = [Class(*entry) for entry in self._native.classes()]

    def _restart_after_fork(self) -> None:
        """Builds a new pipeline in a forked process, which has no worker threads or GPU context."""
        if self._process_id != os.getpid():
            _inherited.append(self._native)
            self.__setstate__(self._settings)

    def _run(
        self,
        points: NDArray[Any],
        stamp: float | None = None,
        pose: list[float] | None = None,
        times: ArrayLike | None = None,
    ) -> _native.Results:
        stamp = self._stamp + PERIOD if stamp is None else stamp
        results = self._native.process(to_cloud(points, times), stamp, pose)
        self._stamp = stamp
        return results


def _labels(results: _native.Results) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    classes, probabilities = results.labels()
    return np.frombuffer(classes, np.uint8), np.frombuffer(probabilities, np.float32)


def _flat_pose(pose: ArrayLike) -> list[float]:
    """Checks a pose matrix, and returns its first three rows as 12 numbers."""
    matrix = np.asarray(pose, float)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"pose must be a 4 x 4 or 3 x 4 matrix, not {matrix.shape}")
    if not np.allclose(matrix[3:, :3], 0):
        raise ValueError(
            "the pose has its translation in the last row, but it must be in the last column; "
            "transpose the matrix"
        )
    return list(matrix[:3].flat)


class Segmenter(_PipelineBase):
    """Labels the scans of one lidar, one at a time. It estimates the lidar's mount from them."""

    _only_labels = True

    def segment(self, points: NDArray[Any]) -> Labels:
        """Labels an N x 3 or N x 4 float array (x, y, z and intensity), or a structured array."""
        self._restart_after_fork()
        return Labels(*_labels(self._run(points)))


class Pipeline(_PipelineBase):
    """Computes the node's outputs: labels, obstacles, tracked objects and the grid."""

    _only_labels = False

    def process(
        self,
        points: NDArray[Any] | Scan,
        stamp: float | None = None,
        pose: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Result:
        """Processes a `Scan` from `read`, or an array of the kind that `Segmenter.segment` takes.

        The other arguments are only for an array. `stamp` is the scan's time in seconds. `pose` is
        the lidar's pose from your own odometry, as a 4 x 4 or 3 x 4 matrix. `times` holds the
        seconds from the stamp to each point, for deskewing.
        """
        self._restart_after_fork()
        if isinstance(points, Scan):
            if stamp is not None or pose is not None or times is not None:
                raise TypeError(
                    "a Scan has its own stamp, pose and times; to use other values, pass "
                    "scan.points in place of the Scan"
                )
            results = self._native.process_recorded(points._native)
        else:
            results = self._run(points, stamp, None if pose is None else _flat_pose(pose), times)
        own_pose = results.pose()
        obstacles, ground, static, ids = results.masks()
        costs, side, origin, resolution, is_current = results.grid()
        return Result(
            *_labels(results),
            np.frombuffer(obstacles, bool),
            np.frombuffer(ground, bool),
            np.frombuffer(static, bool),
            np.frombuffer(ids, np.uint16),
            [Object(*entry) for entry in results.objects()],
            Grid(np.frombuffer(costs, np.int8).reshape(side, side), origin, resolution, is_current),
            None if own_pose is None else np.reshape(own_pose, (4, 4)),
        )
