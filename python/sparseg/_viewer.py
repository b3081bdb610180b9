"""Draws the frames of `sparseg view` in Rerun. The command itself is in Rust."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparseg._results import Class, Object

try:
    import rerun as rr
    import rerun.blueprint as rrb
except ImportError as error:
    raise ImportError(
        """view needs Rerun; run `pip install ".[view]"` in sparseg's repository"""
    ) from error

LOOPBACK = "127.0.0.1"
START_SECONDS = 30.0
# The viewer drops its oldest scans past this share of the machine's memory.
MEMORY_LIMIT = "50%"
# The path is drawn in stretches of at most this many poses, because every scan logs the whole of
# the last stretch again.
STRETCH_POSES = 50
UNLABELLED = 255
GREY, WHITE, RED = (110, 110, 110), (215, 215, 215), (235, 30, 30)
# The colours of a point that has no reference label, that matches it, and that differs from it.
COMPARISON_COLORS = np.array([GREY, WHITE, RED], np.uint8)
# The radius is in screen units, not in metres.
POINT_RADIUS = rr.Radius.ui_points(1.0)
VEHICLE = "world/vehicle"


class Viewer:
    def __init__(self, file: Path | None, classes: list[tuple[str, int, Any]]) -> None:
        self._classes = [Class(*entry) for entry in classes]
        self._stream = rr.RecordingStream("sparseg")
        self._window: subprocess.Popen[bytes] | None = None
        if file is None:
            self._window, port = _open_window()
            self._stream.connect_grpc(f"rerun+http://{LOOPBACK}:{port}/proxy")
        else:
            self._stream.save(file)
        self._colorings: list[str] = []
        self._warnings: list[str] = []
        self._origin: NDArray[np.float64] | None = None
        self._stretch: list[NDArray[np.float64]] = []
        self._stretches = 0
        named = [(index, it.name, it.color) for index, it in enumerate(self._classes)]
        context = rr.AnnotationContext([*named, (UNLABELLED, "unlabelled", GREY)])
        self._stream.log("world", context, rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)

    def show(
        self,
        index: int,
        seconds: float,
        pose: list[float],
        is_new_path: bool,
        positions: bytes,
        classes: bytes,
        probabilities: bytes,
        errors: bytes | None,
        disagreements: bytes | None,
        objects: list[Any],
        grid: tuple[bytes, int, float, list[float]] | None,
        stages: list[tuple[str, float]],
        warnings: list[str],
    ) -> None:
        if self._window is not None and self._window.poll() is not None:
            raise RuntimeError("the viewer was closed")
        self._stream.set_time("time", duration=seconds)
        self._stream.set_time("scan", sequence=index)
        self._show_pose(np.reshape(pose, (4, 4)), is_new_path)
        colorings: dict[str, dict[str, Any]] = {
            "classes": {"class_ids": np.frombuffer(classes, np.uint8).astype(np.uint16)},
            "confidence": {"colors": _confidence_colors(np.frombuffer(probabilities, np.float32))},
        }
        for name, codes in {"errors": errors, "disagreement": disagreements}.items():
            if codes is not None:
                colorings[name] = {"colors": COMPARISON_COLORS[np.frombuffer(codes, np.uint8)]}
        self._show_points(np.frombuffer(positions, np.float32).reshape(-1, 3), colorings)
        self._show_objects([Object(*entry) for entry in objects])
        if grid is not None:
            self._show_grid(*grid)
        for stage, milliseconds in stages:
            self._stream.log(f"milliseconds/{stage}", rr.Scalars(milliseconds))
        for text in warnings:
            if text not in self._warnings:
                self._stream.log("warnings", rr.TextLog(text, level=rr.TextLogLevel.WARN))
        self._warnings = warnings
        # Without this wait, a slow viewer or disk would let unsent scans fill the memory.
        self._stream.flush()

    def close(self) -> None:
        self._stream.disconnect()

    def _show_pose(self, pose: NDArray[np.float64], is_new_path: bool) -> None:
        # Rerun uses single precision, so positions are given relative to the first pose.
        if self._origin is None:
            self._origin = pose[:3, 3]
        place = pose[:3, 3] - self._origin
        self._stream.log(VEHICLE, rr.Transform3D(translation=place, mat3x3=pose[:3, :3]))
        if is_new_path or len(self._stretch) == STRETCH_POSES:
            self._stretch = [] if is_new_path else self._stretch[-1:]
            self._stretches += 1
        self._stretch.append(place)
        line = rr.LineStrips3D([np.array(self._stretch)], colors=(255, 200, 40), radii=0.08)
        self._stream.log(f"world/path/{self._stretches}", line)

    def _show_points(self, xyz: NDArray[np.float32], colorings: dict[str, dict[str, Any]]) -> None:
        for name, coloring in colorings.items():
            points = rr.Points3D(xyz, radii=POINT_RADIUS, show_labels=False, **coloring)
            self._stream.log(f"{VEHICLE}/points/{name}", points)
        if not set(colorings) <= set(self._colorings):
            self._colorings = list(colorings)
            self._stream.send_blueprint(_layout(self._colorings))

    def _show_objects(self, objects: list[Object]) -> None:
        moving = [it for it in objects if it.is_moving]
        boxes = rr.Boxes3D(
            centers=np.reshape([it.centre for it in objects], (-1, 3)),
            sizes=np.reshape([it.size for it in objects], (-1, 3)),
            rotation_axis_angles=[rr.RotationAxisAngle((0, 0, 1), it.yaw) for it in objects],
            class_ids=[it.class_id for it in objects],
            labels=[self._caption(it) for it in objects],
            show_labels=True,
            fill_mode="MajorWireframe",
        )
        self._stream.log(f"{VEHICLE}/objects/boxes", boxes)
        arrows = rr.Arrows3D(
            origins=np.reshape([it.centre for it in moving], (-1, 3)),
            vectors=np.reshape([[*it.velocity, 0.0] for it in moving], (-1, 3)),
            colors=RED,
            radii=0.06,
        )
        self._stream.log(f"{VEHICLE}/objects/velocities", arrows)

    def _caption(self, thing: Object) -> str:
        # Only moving objects get a long caption, or a street of parked cars would hide the scan.
        if not thing.is_moving:
            return str(thing.id)
        name = "unknown" if thing.class_id == UNLABELLED else self._classes[thing.class_id].name
        return f"{thing.id}: {name}, {np.linalg.norm(thing.velocity):.1f} m/s"

    def _show_grid(self, costs: bytes, side: int, resolution: float, corner: list[float]) -> None:
        pose = np.reshape(corner, (4, 4))
        # The rows are reversed, because an image starts at the top and a grid at its lowest y.
        colors = _cost_colors(np.frombuffer(costs, np.int8).reshape(side, side)[::-1])
        form = rr.components.ImageFormat(side, side, color_model="RGB", channel_datatype="U8")
        cells = rr.GridMap(data=colors.tobytes(), format=form, cell_size=resolution)
        place = rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3])
        self._stream.log(f"{VEHICLE}/grid", place, cells)


def _confidence_colors(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Red at a probability of a half or less, and white at 1."""
    share = np.clip(2 * probabilities - 1, 0, 1)[:, None]
    return np.asarray(np.array(RED) * (1 - share) + np.array(WHITE) * share, np.uint8)


def _cost_colors(costs: NDArray[np.int8]) -> NDArray[np.uint8]:
    palette = np.full((256, 3), 60, np.uint8)
    palette[:100] = [(250, 250 - cost, 250 - 2 * cost) for cost in range(100)]
    palette[100] = RED
    return palette[costs.view(np.uint8)]


def _layout(colorings: list[str]) -> rrb.Blueprint:
    def scene(name: str, shown: str, eye: tuple[float, ...], up: tuple[int, ...]) -> Any:
        return rrb.Spatial3DView(
            name=name,
            origin=VEHICLE,
            contents=["world/path/**", f"{VEHICLE}/objects/**", f"{VEHICLE}/{shown}"],
            background=(45, 48, 54),
            line_grid=False,
            eye_controls=rrb.EyeControls3D(position=eye, look_target=(0, 0, 0), eye_up=up),
        )

    scans = [scene(name, f"points/{name}", (-24, 0, 17), (0, 0, 1)) for name in colorings]
    side = rrb.Vertical(
        scene("grid", "grid", (-0.1, 0, 42), (1, 0, 0)),
        rrb.TimeSeriesView(name="milliseconds of each stage", origin="milliseconds"),
        rrb.TextLogView(name="warnings", origin="warnings"),
        row_shares=[5, 3, 2],
    )
    return rrb.Blueprint(
        rrb.Horizontal(rrb.Tabs(*scans, active_tab=0), side, column_shares=[2, 1]),
        rrb.BlueprintPanel(state="collapsed"),
        rrb.SelectionPanel(state="collapsed"),
        rrb.TimePanel(state="collapsed", timeline="time"),
    )


def _open_window() -> tuple[subprocess.Popen[bytes], int]:
    """Starts a Rerun viewer that listens only on loopback and stays open after sparseg exits."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise RuntimeError("there is no display; add -o drive.rrd, and open that file elsewhere")
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--bind", LOOPBACK, "--port", str(port), "--memory-limit", MEMORY_LIMIT]
    command = [sys.executable, "-m", "rerun", *options, "--expect-data-soon"]
    # If the viewer inherited stdout, a pipe from sparseg would stay open after sparseg exits.
    silent = subprocess.DEVNULL
    window = subprocess.Popen(command, stdout=silent, stderr=silent, start_new_session=True)
    deadline = time.monotonic() + START_SECONDS
    while window.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex((LOOPBACK, port)) == 0:
                return window, port
        time.sleep(0.05)
    window.kill()
    raise RuntimeError("the viewer did not start; run `rerun` to see why, or add -o drive.rrd")
