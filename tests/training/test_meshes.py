"""Tests the simulator's meshes, mostly by comparing them with simple shapes."""

import pickle

import numpy as np
import pytest
import trimesh

from sparseg.training.simulator import clutter, ids, people
from sparseg.training.simulator.dice import Dice
from sparseg.training.simulator.meshes import Mesh, find_meshes, read_props
from sparseg.training.simulator.places import kitti_sensor, simulate
from sparseg.training.simulator.props import Props
from sparseg.training.simulator.raycast import MISSED, cast
from sparseg.training.simulator.solids import Material, Shape, Thing


def block(low, high):
    return trimesh.creation.box(bounds=[low, high])


def save(folder, name, mesh):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    mesh.export(folder / name)
    return folder / name


def ranges_to(thing, place, yaw, rays):
    limits = np.full(rays.shape[1], 50, "f4")
    ranges, struck = cast(rays, limits, thing.placed(place, yaw), np.random.default_rng(0))
    return np.where(struck == MISSED, np.inf, ranges)


@pytest.mark.parametrize("suffix", ["ply", "obj", "STL", "dae"])
@pytest.mark.parametrize("seed", range(3))
def test_a_stretched_and_turned_sphere_is_hit_where_an_ellipsoid_is(tmp_path, suffix, seed):
    rng = np.random.default_rng(seed)
    sphere = trimesh.creation.icosphere(4).apply_translation([7, 1, -3])
    mesh = Mesh(save(tmp_path, f"ball.{suffix}", sphere))
    half, place, yaw = rng.uniform(0.4, 1.5, 3), (*rng.normal([-5, 0], 1), -1.73), rng.normal()
    meshed, plain = Thing(), Thing()
    meshed.mesh(pickle.loads(pickle.dumps(mesh)), (0, 0, 0), tuple(half), Material(1))
    plain.add(Shape.ELLIPSOID, (0, 0, half[2]), tuple(half), Material(1))
    found, expected = (ranges_to(t, place, yaw, kitti_sensor(900).rays()) for t in (meshed, plain))
    both = np.isfinite(found) & np.isfinite(expected)
    assert (
        both.sum() > 300 and both.sum() > 0.99 * (np.isfinite(found) | np.isfinite(expected)).sum()
    )
    assert np.quantile(np.abs(found[both] - expected[both]), 0.98) < 0.01


def test_rays_pass_through_a_meshs_gaps_and_stop_on_the_faces_of_its_box(tmp_path):
    gate = block([0, -1, 0], [0.1, -0.5, 2]) + block([0, 0.5, 0], [0.1, 1, 2])
    thing = Thing()
    thing.mesh(Mesh(save(tmp_path, "gate.ply", gate)), (0, 0, 0), (0.05, 1, 1), Material(1))
    rays = np.array([[4, 0, 0], [4, 0.75, 0]], "f4").T
    through, stopped = ranges_to(thing, (4.05, 0, -1), 0, rays / np.linalg.norm(rays, axis=0))
    assert through == np.inf and stopped == pytest.approx(np.hypot(4, 0.75), abs=0.005)


def test_a_seated_person_is_on_the_seat_and_in_front_of_its_back(tmp_path):
    stool = block([-0.3, -0.3, 0], [0.3, 0.3, 0.8]) + block([-0.3, -0.3, 0], [-0.2, 0.3, 1.3])
    meshes = {
        "seat": [Mesh(save(tmp_path, "stool.ply", stool))],
        "seated": [Mesh(save(tmp_path, "body.ply", block([0, 0, 0], [0.7, 0.5, 1.3])))],
    }
    things = [Props(meshes, 1).make(clutter.seat, Dice(s)).placed((0, 0, 0), 0) for s in range(40)]
    bodies = np.concatenate([solids[solids["label"] == ids.PERSON] for solids in things])
    back, _, feet = (bodies["centre"] - bodies["half_size"]).T
    assert 3 < len(bodies) < 20
    np.testing.assert_allclose(back, -0.2, atol=0.03)
    np.testing.assert_allclose(feet, 0.8 - 0.44, atol=0.11)


def test_a_body_takes_the_place_of_the_figure_on_an_office_chair(tmp_path):
    props = Props(
        {"seated": [Mesh(save(tmp_path, "body.ply", block([0, 0, 0], [0.7, 0.5, 1.3])))]}, 1
    )
    for seed in range(10):
        solids = props.make(clutter.sitter, Dice(seed)).placed((0, 0, 0), 0)
        (body,) = solids[solids["label"] == ids.PERSON]
        back, _, feet = body["centre"] - body["half_size"]
        assert -0.27 < back < -0.09 and 0 <= feet < 0.1
        assert (solids["label"] == ids.OTHER_OBJECT).sum() >= 8


def test_held_out_meshes_never_reach_training(tmp_path):
    for number in range(40):
        save(tmp_path, f"standing/{number}.ply", block([0, 0, 0], [0.3, 0.5, 1.7]))
    trained, held = (
        {mesh.path for mesh in find_meshes(tmp_path, held_out)["standing"]}
        for held_out in (False, True)
    )
    assert not trained & held and len(trained | held) == 40 and 2 <= len(held) <= 10
    made = (read_props(tmp_path).make(people.person, Dice(seed)) for seed in range(200))
    used = {mesh.path for thing in made for mesh in thing.placed((0, 0, 0), 0)["mesh"] if mesh}
    assert len(used) > 20 and used <= trained


def test_a_seed_fixes_a_scan_with_meshes(tmp_path):
    for number in range(30):
        save(tmp_path, f"furniture/{number}.ply", trimesh.creation.cone(0.4, 1.5))
    first, again, plain = (
        simulate(3, "office", kitti_sensor(300), props=read_props(folder)).points.tobytes()
        for folder in (tmp_path, tmp_path, None)
    )
    assert first == again != plain


def test_errors_about_a_mesh_folder_say_how_to_fix_it(tmp_path):
    with pytest.raises(ValueError, match="holds no meshes"):
        find_meshes(tmp_path)
    with pytest.raises(ValueError, match="in metres"):
        _ = Mesh(save(tmp_path, "seat/mm.ply", block([0, 0, 0], [500, 500, 900]))).half_size
    (tmp_path / "seat/text.ply").write_text("no mesh")
    with pytest.raises(ValueError, match=r"text\.ply is not a mesh"):
        _ = Mesh(tmp_path / "seat/text.ply").half_size
    save(tmp_path, "chairs/a.ply", block([0, 0, 0], [1, 1, 1]))
    with pytest.raises(ValueError, match=r"move it into one of .*seat"):
        find_meshes(tmp_path)


def test_a_jumble_holds_loose_meshes_in_any_orientation_and_no_bodies(tmp_path):
    loose, body = (
        Mesh(save(tmp_path, name, block([0, 0, 0], [1, 1, 1]))) for name in ("a.ply", "b.ply")
    )
    props = Props({"small": [loose], "standing": [body]}, share=1)
    jumbles = [props.make(clutter.jumble, Dice(seed)).placed((0, 0, 0), 0) for seed in range(30)]
    solids = np.concatenate(jumbles)
    assert set(solids["mesh"]) == {loose} and set(solids["label"]) == {ids.OTHER_OBJECT}
    assert 0.2 < (np.cos(solids["pitch"]) < 0).mean() < 0.8
