"""Mounts from tf, and several lidars at once."""

import numpy as np
from geometry_msgs.msg import TransformStamped
from tf2_msgs.msg import TFMessage

from client import to_array, to_message, values
from rig import ERROR, LATCHED, OK, WARN, await_status, change, classes, counts

TWO_LIDARS = """
sparseg:
  ros__parameters:
    inputs: [front, rear]
    sync_window_ms: 300
    sensor.height: 1.75
    sensors:
      rear: {topic: /rear_points, height: 1.25, x: -1, yaw: 3.141592653589793, intensity_max: 256}
"""
OUTPUTS = ["front/labeled", "rear/labeled"]


def broadcast(client, parent, child, z, roll_half_turn=False):
    link = TransformStamped(child_frame_id=child)
    link.header.frame_id, link.transform.translation.z = parent, z
    if roll_half_turn:
        link.transform.rotation.x, link.transform.rotation.w = 1.0, 0.0
    client.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(
        TFMessage(transforms=[link])
    )


def test_a_missing_transform_is_an_error_until_it_comes(start, small):
    client = start("-p", "sensor.height:=1.75")
    broadcast(client, "footprint", "base", 0.25)
    client.connect()
    expected = classes(client, small, 1)
    flipped = small.copy()
    flipped["y"], flipped["z"] = -small["y"], -small["z"]

    assert not change(client, {"ground_frame": "footprint", "sensor.height": "auto"})
    timer = client.node.create_timer(0.2, lambda: client.driver.publish(to_message(flipped, 2)))
    await_status(client, "input", ERROR, 'frame "lidar" to ground_frame "footprint"')
    assert len(client.heard["labeled"]) == 1

    broadcast(client, "base", "lidar", 1.5, roll_half_turn=True)
    points = to_array(client.reply_to(to_message(flipped, 2), "labeled"))
    timer.cancel()
    assert np.array_equal(points["class_id"], expected) and np.array_equal(
        points["z"], flipped["z"]
    )
    assert values(client.next_diagnostics())["height_m"] == "1.75"


def halves(whole):
    is_front, is_rear = whole["x"] > -3, whole["x"] < 3
    rear = whole[is_rear]
    rear["x"], rear["y"], rear["z"] = -1 - rear["x"], -rear["y"], rear["z"] + 0.5
    rear["intensity"] *= 256
    return [(whole[is_front], is_front), (rear, is_rear)]


def test_two_halves_get_the_labels_of_the_whole(start, scene, tmp_path):
    alone = start("-p", "sensor.height:=1.75", "-r", "__node:=alone", prefix="/alone")
    alone.connect()
    expected = classes(alone, scene[0], 1)
    alone.process.terminate()
    alone.process.wait()

    (tmp_path / "two.yaml").write_text(TWO_LIDARS)
    client = start("--params-file", tmp_path / "two.yaml", outputs=OUTPUTS)
    drivers = [client.connect("/sparseg/input/front"), client.connect("/rear_points", False)]
    parts = halves(scene[0])
    clouds = [to_message(parts[0][0], 5, "front"), to_message(parts[1][0], 5.02, "rear")]
    for driver, cloud in zip(drivers, clouds, strict=True):
        driver.publish(cloud)
    for output, cloud, (points, part) in zip(OUTPUTS, clouds, parts, strict=True):
        found = to_array(client.reply_to(cloud, output))
        assert (found["class_id"] == expected[part]).mean() > 0.99
        assert np.array_equal(found["x"], points["x"])
    report = client.next_diagnostics()
    assert counts(report) == [2, 2, 0, 0] and len(client.heard["timing"]) == 1
    assert [values(report)[f"{name}.height_m"] for name in ("front", "rear")] == ["1.75", "1.25"]
    assert "sensors.NAME" in change(client, {"sensor.x": 1.0})
    assert not change(client, {"sensors.rear.x": 1.0})


def test_a_dead_late_or_broken_lidar_is_reported_and_holds_up_no_other(start, small, tmp_path):
    (tmp_path / "two.yaml").write_text(TWO_LIDARS)
    client = start("--params-file", tmp_path / "two.yaml", outputs=OUTPUTS)
    front, rear = client.connect("/sparseg/input/front"), client.connect("/rear_points")
    seconds, (_, (back, _)) = iter(range(10, 10_000)), halves(small)

    def step(lag=None, is_cut=False):
        cloud = to_message(small, next(seconds))
        if lag is not None:
            other = to_message(back, cloud.header.stamp.sec - lag)
            other.width += is_cut
            rear.publish(other)
        front.publish(cloud)
        client.reply_to(cloud, OUTPUTS[0])
        client.spin(0.1)

    await_status(client, "input", ERROR, "rear: no clouds on /rear_points", step)
    assert not client.heard[OUTPUTS[1]]
    await_status(client, "input", ERROR, "rear: rejected a cloud", lambda: step(0, is_cut=True))
    await_status(client, "input", WARN, "a lidar is late", lambda: step(0.5))
    assert client.heard[OUTPUTS[1]]
    await_status(client, "input", OK, meanwhile=lambda: step(0))
