"""Compares sparseg's ground segmentation with Patchwork++ on a SemanticKITTI sequence."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pypatchworkpp

from scans import GROUND_IDS, MODELS, Mask, Points, in_cloud, parse_arguments, read_ids, read_points

UNSCORED_IDS = [0, 1]
KITTI_HEIGHT = 1.73


def by_patchwork(points: Points) -> Mask:
    parameters = pypatchworkpp.Parameters()
    parameters.sensor_height = KITTI_HEIGHT
    estimator = pypatchworkpp.patchworkpp(parameters)
    estimator.estimateGround(points)
    return np.isin(np.arange(len(points)), estimator.getGroundIndices())


def row(name: str, find_ground: Callable[[Points], Mask], scans: list[Path]) -> str:
    ids = np.concatenate([read_ids(scan) for scan in scans])
    scored = ~np.isin(ids, UNSCORED_IDS)
    true = np.isin(ids, GROUND_IDS)[scored]
    found = np.concatenate([find_ground(read_points(scan)) for scan in scans])[scored]
    shares = [(true & found).sum() / whole.sum() for whole in (found, true, true | found)]
    return f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |"


def main() -> None:
    program, scans = parse_arguments(__doc__)
    rows = [row("Patchwork++", by_patchwork, scans)]
    rows += [row(model, partial(in_cloud, program, model, "ground"), scans) for model in MODELS]
    print("| Ground by | Precision | Recall | IoU |\n|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
