"""The two ways to label scans."""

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
PERIOD = 0.1  # Seconds between scans that are given no stamps.
# The parameter file, and the values as `-p` takes them.
_Settings = tuple[str | None, list[str]]
# What a forked process got from its parent. Freeing it could wait for a thread that is not there.
_inherited: list[_native.Pipeline] = []


def _assignments(params: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """As `-p` takes them. JSON is YAML too."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else os.fspath(value)

    for name, value in params.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}:={json.dumps(value, default=plain, ensure_ascii=False)}"


class _Front:
    _only_labels: bool

    def __init__(
        self,
        model: Path | None = None,
        params: Mapping[str, Any] | None = None,
        params_file: Path | None = None,
    ) -> None:
        """`model` is `semantickitti`, `open` or a model file.

        `params` has the names that the node has, as in `{"sensor.height": 0.4}`. It wins over
        `params_file`, which is a ROS parameter file.
        """
        chosen = {**(params or {}), **({} if model is None else {"model": model})}
        # A copy may be made in another working folder.
        if isinstance(file := chosen.get("model"), str | os.PathLike) and os.path.isfile(file):
            chosen["model"] = os.path.abspath(file)
        params_file = None if params_file is None else os.path.abspath(params_file)
        self.__setstate__((params_file, list(_assignments(chosen))))

    def __getstate__(self) -> _Settings:
        """A copy has the same settings, and remembers no scan."""
        return self._settings

    def __setstate__(self, settings: _Settings) -> None:
        self._settings = settings
        self._native = _native.Pipeline(*settings, self._only_labels)
        self._process_id = os.getpid()
        self._stamp = 1 - PERIOD
        self.classes = [Class(*entry) for entry in self._native.classes()]

    def _start_anew_after_fork(self) -> None:
        """Neither threads nor a GPU's context cross a fork."""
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


def _rows(pose: ArrayLike) -> list[float]:
    matrix = np.asarray(pose, float)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"pose must be a 4 x 4 or 3 x 4 matrix, not {matrix.shape}")
    if not np.allclose(matrix[3:, :3], 0):
        raise ValueError("a pose has its shift in the last column, not the last row; transpose it")
    return list(matrix[:3].flat)


class Segmenter(_Front):
    """Labels the scans of one lidar, each by itself. It finds the lidar's mount from them."""

    _only_labels = True

    def segment(self, points: NDArray[Any]) -> Labels:
        """Takes N x 3 or N x 4 floats (x, y, z and intensity), or a structured array."""
        self._start_anew_after_fork()
        return Labels(*_labels(self._run(points)))


class Pipeline(_Front):
    """Gives all that the node does: labels, obstacles, tracked objects and the grid."""

    _only_labels = False

    def process(
        self,
        points: NDArray[Any] | Scan,
        stamp: float | None = None,
        pose: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Result:
        """Takes a scan from `read`, or an array as `Segmenter.segment` does.

        An array may have its `stamp` in seconds, the lidar's `pose` by any other odometry as a
        4 x 4 or 3 x 4 matrix, and `times`: each point's seconds since the stamp.
        """
        self._start_anew_after_fork()
        if isinstance(points, Scan):
            if stamp is not None or pose is not None or times is not None:
                raise TypeError("a Scan has its own stamp and pose; give its points with others")
            results = self._native.process_recorded(points._native)
        else:
            results = self._run(points, stamp, None if pose is None else _rows(pose), times)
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
