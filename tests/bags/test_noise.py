"""Falling snow in a simulated street, through the built-in models."""

import json

import numpy as np
import pytest

import bagging
import stage
from bagging import points_of
from sparseg.training.simulator import ids, phantoms

FALLING_SNOW, NOISE = 110, 1
both_models = pytest.mark.parametrize("model", ["semantickitti", "open"])


def snowfall(seed):
    """Returns a `change` for `stage.drive`, which ends one ray in twenty on a snowflake."""
    rng = np.random.default_rng(seed)

    def change(points):
        points, ranges = points.copy(), np.linalg.norm(stage.positions(points), axis=1)
        stops = 0.5 + rng.gamma(4, 1.2, len(points))
        is_flake = (rng.random(len(points)) < 0.05) & (stops < ranges - 2 * phantoms.MIN_GAP_M)
        for axis in "xyz":
            points[axis][is_flake] *= (stops / ranges)[is_flake]
        points["intensity"][is_flake], points["label"][is_flake] = 0.01, FALLING_SNOW
        return points

    return change


def lethal_cells_in_lane(outputs):
    x, y = np.concatenate([bagging.lethal_cells(grid) for grid in outputs["grid"]]).T
    return ((x > 0) & (x < 12) & (abs(y) < 1)).sum()


@both_models
def test_snow_is_labelled_and_stays_out_of_the_clouds_and_the_lane(desk, model):
    found = desk.outputs(stage.drive(6, snowfall(0)), "-p", f"model:={model}")
    names = {entry.class_name: entry.class_id for entry in found["label_info"][0].class_map}
    assert names["noise"] == {"semantickitti": 19, "open": 9}[model]
    labeled = points_of(found["labeled"][5])
    is_flake, is_called = labeled["label"] == FALLING_SNOW, labeled["class_id"] == names["noise"]
    assert is_flake.sum() > 1000 and is_called[is_flake].mean() > 0.95
    # Returns through a building's windows are as scattered as flakes, so those are left out.
    assert is_called[~is_flake & (labeled["label"] != ids.BUILDING)].mean() < 0.001
    for name in ("obstacles", "ground", "static"):
        kept = points_of(found[name][5])["label"]
        assert len(kept) > 1000 and (kept == FALLING_SNOW).sum() < 0.1 * is_flake.sum(), name
    flags = ["-p", f"model:={model}", "-p", "groups.static:=[noise]"]
    without_the_class = desk.outputs(stage.drive(6, snowfall(0)), *flags)
    assert lethal_cells_in_lane(found) == lethal_cells_in_lane(without_the_class) == 0
    assert without_the_class["obstacles"][5].width > found["obstacles"][5].width


def test_eval_scores_noise_apart_from_the_rest(desk):
    bag = bagging.write(desk / "bag", stage.drive(1, snowfall(1)))
    truth = points_of(bagging.read(bag)["/points"][0][1])["label"]
    (predicted,) = map(np.array, desk.labels(bag).values())
    found = json.loads(desk.run("eval", bag, "--json").stdout)
    is_flake, is_called = truth == FALLING_SNOW, predicted == NOISE
    assert (
        found["classes"][-1]["iou"] == (is_flake & is_called).sum() / (is_flake | is_called).sum()
    )
    truth, predicted = truth[~is_flake], predicted[~is_flake]
    ious = [
        ((truth == id) & (predicted == id)).sum() / ((truth == id) | (predicted == id)).sum()
        for id in np.unique(truth)
    ]
    assert (found["scored_points"], found["accuracy"]) == (len(truth), (truth == predicted).mean())
    assert found["miou_present"] == pytest.approx(np.mean(ious))
    assert found["miou_all"] == pytest.approx(sum(ious) / 19)
