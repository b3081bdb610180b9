"""The ways to look at a recording: bags for viewers, animations and reports."""

import re

import numpy as np
from PIL import Image

import bagging
import stage
from bagging import START, points_of, transforms


def links(messages):
    return {
        (link.header.frame_id, link.child_frame_id): link.transform.translation
        for message in messages
        for link in message.transforms
    }


def test_a_bag_has_the_transforms_that_join_all_of_its_frames(desk):
    def messages():
        yield "/tf_static", START, transforms(("base_link", "lidar", (1, 0, 1.7), stage.LEVEL))
        for topic, time, content in stage.drive(2):
            if topic == "/tf":
                content.transforms[0].child_frame_id = "base_link"
            yield topic, time, content

    found = desk.outputs(messages())
    mount, poses = links(found["/tf_static"]), links(found["/tf"])
    assert set(poses) == {("odom", "base_link"), ("base_link", "sparseg_odom")}
    assert (mount["base_link", "lidar"].x, mount["base_link", "lidar"].z) == (1, 1.7)
    assert abs(poses["odom", "base_link"].x - stage.METRES_A_SCAN) < 1e-9
    static = points_of(found["static"][0])
    assert np.mean(static["class_id"][static["label"] == 50] == 12) > 0.8


def test_an_animation_has_a_frame_for_each_scan_at_the_pace_of_the_recording(desk):
    bag = bagging.write(desk / "bag", stage.drive(5))
    desk.run("segment", bag, "-o", "drive.gif", "--every", "2")
    desk.run("segment", bag, "-o", "drive.gif", status=1, says="--overwrite")
    desk.run("segment", bag, "-o", "drive.png", "--every", "2")
    with Image.open(desk / "drive.gif") as animation:
        animation.seek(2)
        assert (animation.n_frames, animation.info["duration"]) == (3, 200)
        last = np.asarray(animation.convert("RGB"))
    np.testing.assert_array_equal(last, Image.open(desk / "drive.png/000004.png"))


def test_a_report_says_where_two_runs_disagree_with_no_ground_truth(desk):
    def without_truth(points):
        return np.rec.fromarrays(stage.positions(points).T, names="x,y,z")

    bag = bagging.write(desk / "bag", stage.drive(1, without_truth))
    desk.run("eval", bag, "--versus", "range.max:=10", "--report", "report.html")
    page = (desk / "report.html").read_text()
    far = np.linalg.norm(stage.positions(stage.view(0)[0]), axis=1) > 10
    share = float(re.search(r"Scan 000000: ([\d.]+)% of points differ", page)[1])
    assert 100 * far.mean() - 0.1 < share < 100 * far.mean() + 15
    assert "Disagreement, in red" in page


def test_the_plain_program_says_how_to_get_the_viewer(desk):
    desk.run("view", "anything", status=1, says='pip install ".[view]"')
