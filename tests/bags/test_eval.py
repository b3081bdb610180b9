"""Compares the scores with NumPy's, compares merged shards with one run, and checks the HTML
page."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import bagging
from bagging import PERIOD, START, cloud, drive, scan

FIXTURE = Path(__file__).parents[1] / "fixtures/report-v1.json"
SCORES = ["scans", "accuracy", "miou_present", "miou_all", "classes", "by_distance", "confusion"]


def report(desk, *words):
    return json.loads(desk.run(*words, "--json").stdout)


def scores(whole):
    return {key: whole[key] for key in SCORES}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.pictures.add(dict(attributes)["alt"])
        assert all(
            value.startswith("data:") for name, value in attributes if name in ("src", "href")
        )

    def handle_data(self, data):
        self.text += data


def test_scores_are_numpys(desk, sequence):
    near = ["-p", "range.max:=25"]
    predicted = np.concatenate(list(desk.labels(sequence, *near).values()))
    points = np.concatenate([scan(index) for index in range(6)])
    is_scored = ~np.isin(points["label"], [0, 52, 99])
    points, predicted = points[is_scored], predicted[is_scored]
    truth, distance = points["label"], np.sqrt(sum(points[axis] ** 2 for axis in "xyz"))
    ious = {
        id: ((truth == id) & (predicted == id)).sum() / ((truth == id) | (predicted == id)).sum()
        for id in np.unique(truth)
    }
    found = report(desk, "eval", sequence, *near)
    assert found["scans"] == 6 and (predicted == 0).any()
    assert found["accuracy"] == (truth == predicted).mean()
    assert {entry["id"]: entry["iou"] for entry in found["classes"] if entry["true_points"]} == ious
    assert found["miou_present"] == pytest.approx(sum(ious.values()) / len(ious))
    assert found["miou_all"] == pytest.approx(sum(ious.values()) / 19)
    band = (distance >= 10) & (distance < 20)
    assert found["by_distance"][1]["accuracy"] == (truth == predicted)[band].mean()
    assert sum(row[-1] for row in found["confusion"]) == (predicted == 0).sum()
    assert 0 < found["latency_ms"]["network"]["p50"] < found["latency_ms"]["total"]["max"]

    text = desk.run("eval", sequence, *near).stdout
    assert f"{100 * found['accuracy']:.1f}" in text and "not comparable" in text


def test_a_root_a_sequence_and_a_bag_of_it_score_alike(desk, sequence):
    shutil.copytree(sequence, desk / "root/dataset/sequences/08")
    shutil.copytree(sequence / "velodyne", desk / "root/dataset/sequences/11/velodyne")
    desk.run("convert", sequence, "-o", "bag")
    whole = scores(report(desk, "eval", sequence))
    assert scores(report(desk, "eval", "root")) == scores(report(desk, "eval", "bag")) == whole
    shutil.copytree(sequence, desk / "root/dataset/sequences/00")
    assert "--sequence 08" in desk.run("eval", "root").stdout
    assert scores(report(desk, "eval", "root", "--sequence", "08")) == whole


def test_labels_of_another_length_name_both_files(desk, sequence):
    copy = shutil.copytree(sequence, desk / "08")
    (copy / "labels/000003.label").write_bytes(bytes(40))
    error = desk.run("eval", copy, status=1, says="labels/000003.label: it has 10 labels").stderr
    assert f"velodyne/000003.bin has {len(scan(3))} points" in error
    (copy / "labels/000003.label").unlink()
    desk.run("eval", copy, status=1, says="000003.label: No such file")


def test_a_simulators_ids_go_through_a_map(desk, sequence):
    def tagged(index):
        points = scan(index).copy()
        points["label"] += 70_000
        points = np.frombuffer(points, [*points.dtype.descr[:4], ("ObjTag", "u4")])
        return "/points", START + index * PERIOD, cloud(points, START + index * PERIOD)

    whole = report(desk, "eval", sequence)
    lines = [f"{entry['id'] + 70_000}: {entry['name']}" for entry in whole["classes"]]
    (desk / "map.yaml").write_text("\ufeff" + "\r\n".join(lines))
    command = [
        "eval",
        bagging.write(desk / "bag", map(tagged, range(6))),
        "--truth-map",
        "map.yaml",
    ]
    desk.run(*command, status=1, says='"ObjTag"] as --truth-field')
    command += ["--truth-field", "ObjTag"]
    assert scores(report(desk, *command)) == scores(whole)

    (desk / "map.yaml").write_text("70040: road\n70050: ignore")
    partial = report(desk, *command)
    assert partial["scored_points"] == whole["classes"][8]["true_points"]
    assert "70010" in partial["unknown_ids"] and "70050" not in partial["unknown_ids"]
    (desk / "map.yaml").write_text("70040: street")
    desk.run(*command, status=1, says='id 70040 is "street"; choose ignore, or one of car')


def test_min_miou_sets_the_exit_status(desk, sequence):
    miou = report(desk, "eval", sequence)["miou_present"]
    desk.run("eval", sequence, "--min-miou", miou - 1e-6)
    assert desk.run("eval", sequence, "--min-miou", miou + 1e-6, status=1, says="below").stdout
    desk.run("eval", sequence, "--min-miou", 55, status=2, says="0.55 for 55%")


def test_two_runs_stand_side_by_side(desk, sequence):
    (desk / "a.yaml").write_text("sparseg: {ros__parameters: {range.max: 15}}")
    (desk / "b.yaml").write_text("sparseg: {ros__parameters: {min_probability: 0.9}}")
    model = FIXTURE.with_name("model-v1.safetensors")
    command = ["eval", sequence, "--params-file", "a.yaml"]
    alone = scores(report(desk, *command))
    for change, same in [
        ("b.yaml", ["eval", sequence, "--params-file", "b.yaml"]),
        ("range.min:=5", [*command, "-p", "range.min:=5"]),
        ("sensor.height:=2", [*command, "-p", "sensor.height:=2"]),
    ]:
        both = report(desk, *command, "--versus", change)
        assert scores(both) == alone != scores(both["versus"]) == scores(report(desk, *same))
    assert "B - A" in desk.run(*command, "--versus", model, "--report", "both.html").stdout
    shown = {"Truth", "Prediction A", "Prediction B", "Disagreement, in red"}
    assert shown <= Page(desk / "both.html").pictures


def test_shards_merge_into_exactly_the_whole(desk):
    bag = bagging.write(desk / "bag", [("/points", START + 7 * PERIOD, b"bad"), *drive(14)])
    command = ["eval", bag, "--start", "1", "--every", "2"]
    whole = report(desk, *command)
    for count in (3, 9):
        names = [f"{index}.json" for index in range(1, count + 1)]
        for index, name in enumerate(names, 1):
            shard = desk.run(*command, "--shard", f"{index}/{count}", "--json").stdout
            (desk / name).write_text(shard)
        merged = report(desk, "merge", *names)
        assert scores(merged) == scores(whole) and merged["skipped_messages"] == 1
        assert [entry["index"] for entry in merged["per_scan"]] == list(range(1, 14, 2))

    desk.run("merge", *names[1:], status=1, says="such as 1/9")
    desk.run("merge", *names, names[0], status=1, says="1/9 of")
    other = desk.run(*command, "--shard", "1/9", "--json", "-p", "range.max:=9").stdout
    (desk / "1.json").write_text(other)
    desk.run("merge", *names, status=1, says="its range.max differs")
    (desk / "1.json").write_text(json.dumps(json.loads(other) | {"skipped_messages": 2**64 - 1}))
    desk.run("merge", *names, status=1, says="its counts are inconsistent")
    (desk / "1.json").write_text(other[:-50])
    desk.run("merge", *names, status=1, says="1.json: this is not a whole report")


def test_a_report_of_the_first_release_is_read_whole(desk):
    assert report(desk, "merge", FIXTURE) == json.loads(FIXTURE.read_text())


def test_the_page_needs_no_other_file_and_keeps_text_as_text(desk, sequence):
    name = "<script>&amp;"
    desk.run("eval", shutil.copytree(sequence, desk / name), "--report", "a.html")
    page = Page(desk / "a.html")
    assert name in page.text and "script" not in page.tags
    assert {"Truth", "Prediction", "Errors, in red"} <= page.pictures
    assert "miou_present" in page.text and "Confusion" in page.text

    unlabelled = shutil.copytree(sequence / "velodyne", desk / "scans")
    assert report(desk, "eval", unlabelled, "--report", "b.html")["accuracy"] is None
    page = Page(desk / "b.html")
    assert "no ground truth" in page.text and "confidence" in page.text
    assert page.pictures == {"Prediction"} and "Confusion" not in page.text
    desk.run("eval", unlabelled, "--min-miou", 0, status=1, says="needs ground truth")


def test_semantickitti(desk, shared):
    found = report(desk, "eval", shared / "semantickitti", "--sequence", "08")
    assert (found["scans"], found["unknown_ids"]) == (3, {}) and found["accuracy"] > 0.8


def test_two_models_are_scored_on_the_same_points_in_the_classes_that_both_have(desk, sequence):
    first = json.loads(desk.run("eval", sequence, "--versus", "open", "--json").stdout)
    ours, theirs = (
        [(entry["name"], entry["true_points"]) for entry in report["classes"]]
        for report in (first, first["versus"])
    )
    assert ours == theirs and first["scored_points"] == first["versus"]["scored_points"] > 0
    true_objects = [
        {name: counts["true"] for name, counts in report["objects"].items() if counts["true"]}
        for report in (first, first["versus"])
    ]
    assert true_objects[0] == true_objects[1] and "vehicle" in true_objects[0]
