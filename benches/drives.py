"""Scores the grid and the tracks on simulated drives.

A robot drives towards a hazard and stops before it, while a person or a trolley crosses its path.
"""

import argparse
import math
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.highlevel import AnyReader

import hazards
from sparseg.training.simulator import ids, people, vehicles
from sparseg.training.simulator.dice import Dice, Floats
from sparseg.training.simulator.raycast import MISSED, cast
from sparseg.training.simulator.sensors import Pattern, Sensor, spinning, two_blocks
from sparseg.training.simulator.solids import Solids, Thing

KINDS = [*hazards.STANDING, *hazards.HOLES, *hazards.HARMLESS]
# In metres and seconds. The hazard is at x = 0.
START, STOP, LANE, REACH, PERIOD = -8.0, -0.8, 0.4, 40.0, 0.1
HAZARD, CROSSER = 1, 2
Scores = dict[str, list[bool]]


@dataclass
class Scan:
    points: Floats  # In the lidar's frame.
    shows_hazard: bool
    shows_crosser: bool


def mid_360(rng: np.random.Generator) -> Pattern:
    return Pattern(rng.uniform(0, 360, 20_000), rng.uniform(-7, 52, 20_000), np.zeros(20_000, int))


class Drive:
    def __init__(self, seed: int) -> None:
        self.seed, self.kind, dice = seed, KINDS[seed % len(KINDS)], Dice(seed)
        self.rng = rng = dice.for_arrays()
        lidars: list[tuple[str, Callable[[], Pattern], tuple[float, float]]] = [
            ("16 beams", lambda: spinning(np.linspace(-15, 15, 16), 900, rng), (0.4, 0.9)),
            ("32 beams", lambda: spinning(np.linspace(-22, 22, 32), 900, rng), (0.5, 1.2)),
            ("64 beams", lambda: spinning(two_blocks(), 700, rng), (1.5, 1.9)),
            ("Mid-360, upside down", lambda: mid_360(rng), (0.7, 1.2)),
        ]
        self.lidar, self.pattern, heights = dice.choice(lidars)
        self.height, self.speed = dice.uniform(*heights), dice.uniform(1, 2)
        self.roll = math.pi * ("upside down" in self.lidar)
        self.crossing_speed = dice.sign() * dice.uniform(0.8, 1.6)
        trolley = hazards.block(Thing(), (-0.4, 0.4), (-0.25, 0.25), (0.1, dice.uniform(0.7, 1.1)))
        walker = Thing()
        people.add_figure(walker, dice, people.walking(dice), ids.PERSON, dice.uniform(0.6, 1.1))
        self.crosser = dice.choice([trolley, walker])
        walls = Thing()
        for y in (dice.uniform(6, 10), -dice.uniform(6, 10)):
            hazards.block(walls, (-25, 25), (y - 0.2, y + 0.2), (-3, 4))
        self.scenery = [
            self.kind(dice).placed((0, 0, 0), 0, HAZARD),
            walls.placed((0, 0, 0), 0),
            vehicles.car(dice).placed((-9, 4.5, 0), 0),
        ]
        self.times = np.arange(0, (STOP - START) / self.speed + 1, PERIOD)

    def x(self, time: float) -> float:
        return min(START + self.speed * time, STOP)

    def crosser_at(self, time: float) -> tuple[float, float]:
        return -3.0, self.crossing_speed * (time - 1.2)

    def solids(self, time: float) -> Solids:
        x, y = self.crosser_at(time)
        crosser = self.crosser.placed((x, y, 0), math.pi / 2, CROSSER)
        return np.concatenate([*self.scenery, *([crosser] if abs(y) < 3.5 else [])])

    def scan(self, time: float) -> Scan:
        rays = Sensor(self.pattern(), self.height, self.roll).rays()
        solids, eye = self.solids(time), np.array([self.x(time), 0, self.height], np.float32)
        solids["centre"] -= eye
        ranges, struck = cast(rays, np.full(rays.shape[1], REACH, np.float32), solids, self.rng)
        hit = struck != MISSED
        offsets = (rays * (ranges + self.rng.normal(0, 0.01, len(ranges)))).T[hit]
        (x, y, z), instance = (offsets + eye).T, solids["instance"][struck[hit]]
        is_deep = z < -0.2 if self.kind in hazards.HOLES else (z > 0.15) & (z < 1.9)
        shown = (instance == HAZARD) & is_deep & (abs(y) < LANE) & (x < 3)
        offsets[:, 1:] *= math.cos(self.roll)
        crosser = ((instance == CROSSER) & (z > 0.15)).sum()
        return Scan(offsets.astype("<f4"), bool(shown.sum() >= 5), bool(crosser >= 30))

    def write(self, folder: Path) -> list[Scan]:
        """Writes the drive as a KITTI sequence with poses, and returns its scans."""
        (folder / "velodyne").mkdir(parents=True)
        scans, flip = [self.scan(time) for time in self.times], math.cos(self.roll)
        for number, scan in enumerate(scans):
            np.save(folder / f"velodyne/{number:06}.npy", scan.points)
        poses = (f"1 0 0 {self.x(time)} 0 {flip} 0 0 0 0 {flip} 0\n" for time in self.times)
        (folder / "poses.txt").write_text("".join(poses))
        (folder / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
        return scans


def lane_costs(grid: Any, start: float, end: float, half_width: float = LANE) -> NDArray[np.int8]:
    corner, size = grid.info.origin.position, grid.info.resolution
    columns, rows = (
        slice(*(round((metres - origin) / size) for metres in span))
        for span, origin in (((start, end), corner.x), ((-half_width, half_width), corner.y))
    )
    return np.reshape(grid.data, (grid.info.height, -1))[rows, columns]


def judge(drive: Drive, scans: list[Scan], grids: list[Any], tracks: list[Any]) -> Scores:
    """Returns the passes and failures of each check.

    `stops`: the hazard stays lethal as the robot comes near. `tracked`: the crosser's position and
    velocity are within 0.5 m and 0.5 m/s. `clear`: the empty lane is blocked in at most two scans.
    `free`: over 90% of the lane before the hazard ends up free. `holes`: no cell in a hole is free.
    """
    scores: Scores = defaultdict(list)
    is_harmless, was_shown, stops, blocks = drive.kind in hazards.HARMLESS, False, [], 0
    for time, scan, grid, cloud in zip(drive.times, scans, grids, tracks, strict=True):
        robot, (x, y) = drive.x(time), drive.crosser_at(time)
        if was_shown and robot > -2.5 and not is_harmless:
            stops.append((lane_costs(grid, -1, 1) == 100).any())
        was_shown |= scan.shows_hazard
        if abs(y) > 2.2:
            end = robot + 4 if is_harmless else min(robot + 4, -1.1)
            blocks += (lane_costs(grid, robot + 0.3, end) == 100).any()
        elif scan.shows_crosser and time > 0.6:
            found = np.frombuffer(cloud.data, "<f4").reshape(-1, 10)[:, [0, 1, 3, 4]]
            errors = abs(found - [x, y, 0, drive.crossing_speed])
            scores["tracked"].append((errors < 0.5).all(1).any())
    scores["stops"] += [all(stops)] if stops else []
    scores["clear"].append(blocks <= 2)
    scores["free"].append((lane_costs(grids[-1], -2.8, -1.2) == 0).mean() > 0.9)
    if drive.kind in hazards.HOLES:
        scores["holes"].append(not (lane_costs(grids[-1], 0.2, 0.8, 0.3) == 0).any())
    return scores


def score(program: str, model: str, drive: Drive) -> Scores:
    with tempfile.TemporaryDirectory() as folder:
        scans, bag = drive.write(Path(folder, "drive")), Path(folder, "out.mcap")
        command = [program, "segment", f"{folder}/drive", "-o", str(bag), "-p", f"model:={model}"]
        subprocess.run([*command, "--outputs", "grid,tracks"], check=True, capture_output=True)
        messages = defaultdict(list)
        with AnyReader([bag]) as reader:
            for topic, _, data in reader.messages():
                messages[Path(topic.topic).name].append(reader.deserialize(data, topic.msgtype))
    return judge(drive, scans, messages["grid"], messages["tracks"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="sparseg")
    parser.add_argument("--model", default="semantickitti")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=4 * len(KINDS))
    arguments = parser.parse_args()
    totals: Scores = defaultdict(list)
    for drive in map(Drive, range(arguments.first, arguments.first + arguments.count)):
        for figure, passes in score(arguments.program, arguments.model, drive).items():
            totals[figure] += passes
            if not all(passes):
                about = f"{drive.kind.__name__}, {drive.lidar} at {drive.height:.2f} m"
                print(f"Seed {drive.seed} ({about}): {figure} {sum(passes)} of {len(passes)}")
    for figure, passes in sorted(totals.items()):
        print(f"{figure}: {sum(passes)} of {len(passes)}")


if __name__ == "__main__":
    main()
