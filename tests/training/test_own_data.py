"""`sparseg train` on scans as a labelling tool saves them."""

import numpy as np
import pytest

from sparseg.training import command, verdict
from sparseg.training.classes import Class, standard_ids
from sparseg.training.model_file import Model
from sparseg.training.simulator.ids import GROUND, PERSON
from sparseg.training.simulator.places import kitti_sensor, simulate


def write_scans(folder, relabel=lambda ids: ids):
    """Writes five upside-down scans in millimetres, with the labels in the field `scalar_Label`."""
    folder.mkdir()
    for number in range(5):
        scan = simulate(number, "street", kitti_sensor(200))
        table = np.c_[scan.points[:, :3] * [1000, -1000, -1000], relabel(scan.ids)]
        columns = "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_Label"))
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(table)}\n{columns}"
        contents = f"{header}end_header\n".encode() + table.astype("<f4").tobytes()
        (folder / f"{number}.ply").write_bytes(contents)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr(verdict, "SIMULATED_SCANS", 2)

    def run(*flags):
        paths = [str(tmp_path / "scans"), "-o", str(tmp_path / "mine.safetensors")]
        command.main([*paths, "--init", "open", "--workers", "0", *flags])

    return run


def test_a_short_run_reads_the_labels_and_prints_both_models_scores(tmp_path, train, capsys):
    write_scans(tmp_path / "scans")
    train("--steps", "2")
    lines = capsys.readouterr().out.splitlines()
    old, new = map(float, next(line for line in lines if "road" in line).split()[1:])
    assert old > 50 and new == pytest.approx(old, abs=3)
    assert any("Simulated" in line for line in lines) and any("people" in line for line in lines)
    assert len(Model.read(tmp_path / "mine.safetensors").classes) == 10
    assert not list(tmp_path.glob(".*"))


def test_a_model_that_is_worse_fails_and_replaces_nothing(tmp_path, train):
    write_scans(tmp_path / "scans")
    (tmp_path / "mine.safetensors").write_text("the last good one")
    with pytest.raises(ValueError, match=r"is worse on your .* only in .*mine\.worse\.safetensors"):
        train("--steps", "4", "--rate", "20")
    assert (tmp_path / "mine.safetensors").read_text() == "the last good one"
    assert (tmp_path / "mine.worse.safetensors").exists()


@pytest.mark.parametrize(
    ("relabel", "cure"),
    [(lambda ids: ids + 500, "--truth-map"), (lambda ids: 0 * ids, "no scan has ground truth")],
)
def test_labels_that_cannot_be_used_are_refused_before_training(tmp_path, train, relabel, cure):
    write_scans(tmp_path / "scans", relabel)
    with pytest.raises(ValueError, match=cure):
        train()
    assert [path.name for path in tmp_path.iterdir()] == ["scans"]


OWN_CLASSES = """
- {name: deck, id: 1, color: [120, 120, 120], group: ground}
- {name: person, id: 2, color: [255, 0, 0]}
- {name: cargo, id: 3, color: [0, 0, 255]}
"""


def test_a_users_own_ids_are_trained_and_scored(tmp_path, train, capsys):
    write_scans(
        tmp_path / "scans", lambda it: np.select([np.isin(it, GROUND), it == PERSON], [1, 2], 3)
    )
    (tmp_path / "classes.yaml").write_text(OWN_CLASSES)
    # Two steps cannot train the new classes, and the comparison must notice that.
    with pytest.raises(ValueError, match="has lost people"):
        train("--classes", str(tmp_path / "classes.yaml"), "--steps", "2")
    printed = capsys.readouterr().out
    assert "| deck |" in printed and "| cargo |" in printed and "noise" not in printed.lower()


def test_a_class_list_that_lacks_most_ids_is_refused(tmp_path, train):
    write_scans(tmp_path / "scans")
    (tmp_path / "classes.yaml").write_text(OWN_CLASSES)
    with pytest.raises(ValueError, match=r"belong to no class, such as \[.*40"):
        train("--classes", str(tmp_path / "classes.yaml"))


@pytest.mark.parametrize(("name", "id"), [("person", 2), ("pedestrian", PERSON)])
def test_people_are_recognised_by_their_name_or_their_id(name, id):
    assert standard_ids([Class(name, id, [0, 0, 0])]) == [PERSON]
    entry = {"name": name, "id": id, "true_points": 600, "iou": 1.0}
    scores = verdict.Scores.of_report({"classes": [entry], "confusion": [[600]], "scans": 1})
    assert scores.true_people == scores.found_people == 600


def test_a_small_fall_in_people_found_is_tolerated():
    def scores(found, true):
        return verdict.Scores({}, true, found, 0, true, found, "people")

    assert verdict.has_lost_people(scores(120, 124), scores(110, 124))
    assert not verdict.has_lost_people(scores(120, 124), scores(116, 124))
    assert not verdict.has_lost_people(scores(4, 5), scores(3, 5))
