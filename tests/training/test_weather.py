"""Noise, thin things and stacked sweeps in the training samples."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from sparseg.training.classes import IGNORED, Class, read_classes, standard_ids
from sparseg.training.dataset import Scan
from sparseg.training.loss import SegmentationLoss
from sparseg.training.mix import Source
from sparseg.training.model_file import Model
from sparseg.training.sampler import Sampler
from sparseg.training.simulator import ids, phantoms, thin
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.ground import Floor
from sparseg.training.simulator.places import kitti_sensor, simulate
from sparseg.training.simulator.scene import Scene
from sparseg.training.simulator.solids import Material, Thing
from sparseg.training.start import blended, with_classes
from sparseg.training.weather import with_noise

HEIGHT = 1.73
SAME_IDS = np.arange(1 << 16)


def scene_with_a_pillar():
    """The pillar's face is at x = 6, from y = -0.5 to 0.5. A wall stands 1.5 m behind it."""
    scene, thing = Scene(Dice(0), Floor(), kitti_sensor(), (0, 0), 0, 1.0), Thing()
    thing.box((6.2, 0, 1), (0.2, 0.5, 1), Material(ids.POLE))
    thing.box((7.6, 0, 1), (0.1, 5, 1), Material(ids.BUILDING))
    scene.build(lambda _: thing, (0, 0), 0, math.inf)
    return scene


def rays_and_ranges(scan):
    ranges = np.linalg.norm(scan.points[:, :3], axis=1)
    return scan.points[:, :3] / ranges[:, None], ranges


def test_a_mirror_image_lies_under_what_it_shows():
    scan, rng = scene_with_a_pillar().scan(), np.random.default_rng(1)
    found = phantoms.mirror_images(scan.points[:, :3], scan.ids == ids.ROAD, HEIGHT, rng)
    x, _, z = (rays_and_ranges(scan)[0][found.rows] * found.ranges[:, None]).T
    assert len(x) > 50 and (z < -HEIGHT - 0.2).all()
    assert np.quantile(np.minimum(abs(x - 6), abs(x - 7.5)), 0.95) < 0.2


def test_a_veil_hangs_between_an_edge_and_what_is_behind_it():
    scan, rng = scene_with_a_pillar().scan(), np.random.default_rng(1)
    rays, ranges = rays_and_ranges(scan)
    found = phantoms.veil(rays, ranges, scan.ids != ids.ROAD, rng)
    x, y, _ = (rays[found.rows] * found.ranges[:, None]).T
    assert len(x) > 3 and (x > 6.15).all() and (x < 7.35).all()
    np.testing.assert_allclose(abs(y / x), 0.5 / 6, atol=0.01)


def test_noise_leaves_every_other_point_as_it_was():
    street, shares = simulate(1, "street", kitti_sensor(400)), []
    for seed in range(20):
        labels, instances = street.ids.astype(np.int64), street.instances.astype(np.int64)
        scan = Scan(street.points.copy(), labels, instances, street.rings)
        noisy = with_noise(scan, SAME_IDS, HEIGHT, False, np.random.default_rng(seed))
        is_noise = noisy.labels == ids.NOISE
        real = np.flatnonzero(~is_noise)
        assert (noisy.points[real] == street.points[real]).all()
        assert (noisy.labels[real] == street.ids[real]).all()
        assert np.isfinite(noisy.points).all() and not noisy.instances[is_noise].any()
        shares.append(is_noise.mean())
    assert min(shares) < 0.002 and max(shares) > 0.05


@pytest.mark.parametrize("make", dict.fromkeys([*thin.THIN_THINGS, thin.forklift]))
def test_a_thin_thing_is_seen_and_is_real(make):
    scene = Scene(Dice(3), Floor(), kitti_sensor(), (0, 0), 0, 1.5)
    scene.build(make, (6, 0), math.pi / 2, 4)
    seen = scene.scan().ids
    assert 10 < (seen != ids.ROAD).sum() < 0.2 * len(seen) and ids.NOISE not in seen


def test_samples_have_noise_only_if_the_model_has_a_noise_class():
    classes = read_classes(Path("python/sparseg/training/open.yaml"))

    def targets(classes):
        sampler = Sampler([Source(None, places=["field"])], classes, HEIGHT)
        rng = np.random.default_rng(0)
        return np.concatenate([sampler.sample(rng).labels for _ in range(12)])

    assert (targets(classes) == len(classes) - 1).sum() > 100
    assert targets(classes[:-1]).min() >= 0


def test_noise_is_recognised_by_its_group_and_not_by_the_id_1():
    deck, spray = (
        Class("deck", 1, [0, 0, 0], group="ground"),
        Class("spray", 2, [0, 0, 0], group="noise"),
    )
    person = Class("person", 3, [0, 0, 0])
    assert standard_ids([deck, spray, person]) == [ids.OTHER_GROUND, ids.NOISE, ids.PERSON]

    def targets(classes):
        sampler = Sampler([Source(None, places=["field"])], classes, HEIGHT)
        rng = np.random.default_rng(0)
        return set(np.concatenate([sampler.sample(rng).labels for _ in range(12)]))

    assert targets([deck]) == {IGNORED}
    assert targets([deck, spray]) == {IGNORED, 1}

    path = Path("weights/open.safetensors")
    old = Model.read(path).network.classifier.kernel
    new = with_classes(Model.read(path), [deck, person]).network.classifier.kernel
    assert torch.equal(new[..., 1], old[..., 1]) and not torch.equal(new[..., 0], old[..., -1])


@pytest.mark.parametrize("name", ["open", "semantickitti"])
def test_the_built_in_classes_stand_for_their_own_ids(name):
    classes = read_classes(Path(f"python/sparseg/training/{name}.yaml"))
    assert standard_ids(classes) == [entry.id for entry in classes]


def test_stacked_sweeps_agree_on_what_stands_still():
    scene = scene_with_a_pillar()
    scene.heading = 0.2
    one, stacked = scene.scan(), scene.stacked_scan(5, metres_per_sweep=0.6)
    assert len(stacked.ids) > 4 * len(one.ids)
    x, y, _ = stacked.points[stacked.ids == ids.POLE, :3].T
    along_the_way = x * math.cos(0.2) - y * math.sin(0.2)
    assert np.abs(along_the_way - 6).max() < 0.1


def test_each_person_weighs_the_same_however_few_their_points():
    loss = SegmentationLoss(torch.eye(2), torch.ones(2), [ids.ROAD, ids.PERSON])
    voxel_of_point = torch.tensor([0] * 1000 + [1] * 20)

    def missing(voxel):
        probabilities = torch.tensor([[0.0, 1.0], [0.0, 1.0]])
        probabilities[voxel] = torch.tensor([0.9, 0.1])
        people = torch.ones_like(voxel_of_point)
        return loss._missed_people(probabilities, voxel_of_point, people, voxel_of_point + 1)

    assert missing(0) == pytest.approx(-math.log(0.1) / 2) == missing(1)


def test_a_model_that_gained_noise_can_be_averaged_with_its_start():
    path, classes = (
        Path("weights/open.safetensors"),
        read_classes(Path("python/sparseg/training/open.yaml")),
    )
    start, tuned = with_classes(Model.read(path), classes[:-1]), Model.read(path)
    tuned = with_classes(tuned, classes)
    tuned.network.classifier.bias.data += 1
    before = tuned.network.classifier.bias.clone()
    moved = blended(start, tuned, 0.5).network.classifier.bias - before
    assert moved.tolist() == pytest.approx([-0.5] * 9 + [0], abs=1e-5)
