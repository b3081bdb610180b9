"""Several data sets in one run: label sets, held-out scans, rings and pasting."""

from pathlib import Path

import numpy as np
import pytest
import torch

from sparseg.training.augment import WRONG_INTENSITIES, miscalibrate, spoil_intensity
from sparseg.training.classes import IGNORED, Targets, read_classes
from sparseg.training.dataset import Scan
from sparseg.training.loss import SegmentationLoss
from sparseg.training.mix import read_mix
from sparseg.training.paste import Paster, free_spot
from sparseg.training.rings import find_rings
from sparseg.training.sampler import Sampler
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.places import kitti_sensor, simulate
from sparseg.training.simulator.sensors import Sensor, spinning

CLASSES = read_classes(Path("python/sparseg/training/open.yaml"))
IDS = [entry.id for entry in CLASSES]
VEHICLE, PERSON, RIDER, ROAD, SIDEWALK, TERRAIN = 0, 1, 2, 3, 4, 5
MIX = """
sets: {1002: [48, 72]}
train:
  - data: {folders: [low], sensor_height: 0.5}
validate:
  - name: held out
    data: [{folders: [low], scans: ["1"], sensor_height: 0.5}]
"""


def flat_ground(sensor):
    rays = sensor.rays()
    down = rays[2] < -0.02
    xyz = rays[:, down] * sensor.height / -rays[2, down]
    points = np.vstack([xyz, np.full(down.sum(), 0.2)]).T.astype("f4", order="C")
    labels = np.full(len(points), ROAD)
    return Scan(points, labels, 0 * labels, sensor.pattern.rings[down])


@pytest.fixture
def mix_file(tmp_path):
    """Scan 0 is ground that is not road. Scan 1, which is held out, is all people."""
    for name, label in [("0", 1002), ("1", 30 | 1 << 16)]:
        points = flat_ground(kitti_sensor(200)).points * np.float32([1, 1, 0.5 / 1.73, 1])
        for folder, suffix, values in [
            ("velodyne", "bin", points),
            ("labels", "label", np.full(len(points), label, "<u4")),
        ]:
            (tmp_path / "low" / folder).mkdir(parents=True, exist_ok=True)
            values.tofile(tmp_path / "low" / folder / f"{name}.{suffix}")
    (tmp_path / "mix.yaml").write_text(MIX)
    return tmp_path / "mix.yaml"


def test_samples_are_in_the_models_frame_and_hold_nothing_of_a_validation_scan(mix_file):
    sampler = Sampler(read_mix(mix_file, mix_file.parent, training=True).sources, CLASSES, 1.73)
    rng = np.random.default_rng(0)
    samples = Scan.join([sampler.sample(rng) for _ in range(20)])
    noise = len(CLASSES) - 1
    (target,) = set(samples.labels) - {noise}
    assert list(np.flatnonzero(sampler.targets.membership()[target])) == [SIDEWALK, TERRAIN]
    assert np.median(samples.points[:, 2]) == pytest.approx(-1.73, abs=0.1)


def test_predictions_and_misspelt_keys_are_refused(mix_file):
    (mix_file.parent / "low/labels/predictions.txt").write_text("0.label\n1.label\n")
    with pytest.raises(ValueError, match="own predictions"):
        read_mix(mix_file, mix_file.parent, training=True)
    (mix_file.parent / "low/labels/predictions.txt").unlink()
    mix_file.write_text(MIX.replace("sensor_height", "hight"))
    with pytest.raises(ValueError, match="hight"):
        read_mix(mix_file, mix_file.parent, training=True)


def test_a_simulator_keeps_to_its_places_and_a_misspelt_one_is_refused(mix_file):
    mix_file.write_text("{train: [{data: simulator, places: [corridor]}], validate: []}")
    sampler = Sampler(read_mix(mix_file, mix_file.parent, training=True).sources, CLASSES, 1.73)
    rng = np.random.default_rng(0)
    samples = [sampler.sample(rng) for _ in range(12)]
    assert not np.isin(Scan.join(samples).labels, [SIDEWALK, TERRAIN]).any()
    assert 6 <= sum(np.isnan(sample.points[:, 3]).all() for sample in samples) < 12

    mix_file.write_text(mix_file.read_text().replace("corridor", "hall"))
    with pytest.raises(ValueError, match="hall is not a simulated place; choose from street"):
        read_mix(mix_file, mix_file.parent, training=True)


def test_the_loss_of_a_set_depends_on_its_summed_probability_alone():
    targets = Targets(CLASSES)
    target = targets.table({1002: [48, 72]})[1002]
    loss = SegmentationLoss(torch.from_numpy(targets.membership()), torch.ones(len(CLASSES)))

    def of(road, sidewalk, terrain):
        probabilities = torch.full((2, len(CLASSES)), 1e-9)
        probabilities[:, [ROAD, SIDEWALK, TERRAIN]] = torch.tensor([road, sidewalk, terrain])
        truth = torch.tensor([target, IGNORED])
        return loss(probabilities.log(), torch.arange(2), truth, torch.ones(2)).item()

    assert of(0.5, 0.1, 0.4) == pytest.approx(np.log(2)) == of(0.5, 0.25, 0.25)


def test_a_near_person_does_not_outweigh_a_missed_far_person():
    loss = SegmentationLoss(torch.eye(len(CLASSES)), torch.ones(len(CLASSES)))
    said = torch.tensor([PERSON] * 990 + [ROAD] * 10)
    outcome = 20 * torch.eye(len(CLASSES))[said], torch.arange(1000), torch.full((1000,), PERSON)
    far, near = (loss(*outcome, torch.where(said == ROAD, metres, 2.0)) for metres in (30.0, 2.0))
    assert far - near == pytest.approx(1.5 * (1 / 2 - 10 / 1000), abs=1e-3)


def test_people_count_again_in_narrow_bands_where_a_rider_is_as_good_as_a_person():
    plain, human = (
        SegmentationLoss(torch.eye(len(CLASSES)), torch.ones(len(CLASSES)), class_ids)
        for class_ids in ([], IDS)
    )
    ranges = torch.tensor([2.0] * 990 + [6.0] * 10)
    for far_one_as, missed in ((VEHICLE, 1 / 2), (RIDER, 0)):
        logits = 20 * torch.eye(len(CLASSES))[[PERSON] * 990 + [far_one_as] * 10]
        outcome = logits, torch.arange(1000), torch.full((1000,), PERSON), ranges
        assert human(*outcome) - plain(*outcome) == pytest.approx(0.4 * missed, abs=1e-3)


def test_a_vehicle_taken_for_ground_costs_extra_unless_its_voxel_holds_ground_too():
    loss = SegmentationLoss(torch.eye(len(CLASSES)), torch.ones(len(CLASSES)), IDS)

    def extra(truth):
        costs = []
        for other in (TERRAIN, RIDER):
            probabilities = torch.full((1, len(CLASSES)), 1e-9)
            probabilities[0, [VEHICLE, ROAD, other]] = torch.tensor([0.25, 0.25, 0.5])
            points = torch.tensor([0, 0]), torch.tensor(truth), torch.ones(2)
            costs.append(loss(probabilities.log(), *points).item())
        return costs[0] - costs[1]

    assert extra([VEHICLE, VEHICLE]) == pytest.approx(0.2 * np.log(3), abs=1e-4)
    assert extra([VEHICLE, ROAD]) == pytest.approx(0, abs=1e-4)


def test_a_teacher_counts_only_where_it_is_right():
    loss = SegmentationLoss(torch.eye(len(CLASSES)), torch.ones(len(CLASSES)))
    undecided = torch.zeros(1, len(CLASSES)), torch.tensor([0]), torch.tensor([ROAD]), torch.ones(1)
    says = 5 * torch.eye(len(CLASSES))[:, None]
    assert loss(*undecided, says[ROAD]) > loss(*undecided) == loss(*undecided, says[TERRAIN])


def test_the_teachers_probability_for_person_is_ignored():
    loss = SegmentationLoss(torch.eye(len(CLASSES)), torch.ones(len(CLASSES)), IDS)
    undecided = torch.zeros(1, len(CLASSES)), torch.tensor([0]), torch.tensor([ROAD]), torch.ones(1)
    says = 5 * torch.eye(len(CLASSES))[:, None]
    sure, in_doubt = says[ROAD], says[ROAD] + 0.9 * says[PERSON]
    assert loss(*undecided, sure) == loss(*undecided, in_doubt) > loss(*undecided)


def test_rings_are_found_in_any_point_order():
    sensor = Sensor(spinning(np.linspace(-25, -2, 32), 500, Dice(0).for_arrays()), 1.5)
    scan = flat_ground(sensor)
    assert np.array_equal(find_rings(scan.points), scan.rings)
    order = np.random.default_rng(0).permutation(len(scan))
    rings = np.unique(find_rings(scan.points[order]), return_inverse=True)[1]
    assert np.array_equal(rings, scan.rings[order])


def test_pasted_people_lie_on_the_receiving_rays_and_hide_what_is_behind():
    table, donor = Targets(CLASSES).table({}), simulate(0, "street", kitti_sensor())
    paster = Paster([PERSON], None)
    paster.collect(Scan(donor.points, table[donor.ids], donor.instances, donor.rings))
    pasted = []
    for columns in (450, 1800):
        pasted.append(0)
        for seed in range(40):
            scan, before = flat_ground(kitti_sensor(columns)), flat_ground(kitti_sensor(columns))
            # Both sensors get the same people at the same places.
            paster.paste(scan, 1.73, True, np.random.default_rng(seed))
            ranges = [
                np.linalg.norm(s.points[:, :3], axis=1, keepdims=True) for s in (scan, before)
            ]
            rays = scan.points[:, :3] / ranges[0], before.points[:, :3] / ranges[1]
            np.testing.assert_allclose(*rays, atol=1e-5)
            assert (ranges[0] < ranges[1] + 0.1).all()
            assert np.array_equal(scan.labels == PERSON, (ranges[0] != ranges[1]).ravel())
            pasted[-1] += (scan.labels == PERSON).sum()
    assert pasted[1] / pasted[0] == pytest.approx(1800 / 450, rel=0.1)


def test_things_are_also_pasted_on_ground_that_the_sensor_does_not_see():
    scan = flat_ground(kitti_sensor(450))
    ahead = scan.select((scan.points[:, 0] > 0) & (np.abs(scan.points[:, 1]) < 0.3))
    rng = np.random.default_rng(0)
    _, y, z = np.transpose([free_spot(ahead, 1.73, 5, rng) for _ in range(100)])
    assert 25 < (np.abs(y) > 0.3).sum() < 60
    np.testing.assert_allclose(z, -1.73, atol=0.01)


@pytest.mark.parametrize("kind", WRONG_INTENSITIES)
def test_wrong_intensity_changes_nothing_else(kind):
    points = simulate(0, "street", kitti_sensor(50)).points
    spoilt = points.copy()
    spoil_intensity(spoilt, kind, np.random.default_rng(0))
    assert np.array_equal(spoilt[:, :3], points[:, :3]) and np.ptp(spoilt[:, 3]) <= 1
    assert (spoilt[:, 3] != points[:, 3]).mean() > 0.5


def test_all_points_of_a_miscalibrated_ring_have_the_same_error():
    scan, before = flat_ground(kitti_sensor(50)), flat_ground(kitti_sensor(50))
    miscalibrate(scan, np.random.default_rng(0))
    after, true = (np.linalg.norm(s.points[:, :3], axis=1).reshape(-1, 50) for s in (scan, before))
    errors = after - true
    assert errors.std(1).max() < 1e-3 and 0.005 < errors.mean(1).std() < 0.03
