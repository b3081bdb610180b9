"""One recording through the real node and through `sparseg segment` gives the same bytes."""

import subprocess

import pytest
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from rig import PROGRAM, counts

pytest.importorskip("rosbags")
import bagging
import stage

PARAMETERS = """
sparseg:
  ros__parameters:
    inputs: [front, rear]
    sensors: {front: {topic: /front}, rear: {topic: /rear}}
    sensor.height: 1.73
    odom_frame: odom
    transform_timeout_ms: 5000
    sync_window_ms: 400
    output.object_ids: true
"""
CLOUDS = ["labeled", "colored", "filtered", "obstacles", "ground", "static"]
OUTPUTS = {
    **{f"{lidar}/{name}": PointCloud2 for lidar in ("front", "rear") for name in CLOUDS},
    "objects": Detection3DArray,
    "tracks": PointCloud2,
    "markers": MarkerArray,
    "occupied": PointCloud2,
    "grid": OccupancyGrid,
    "odometry": Odometry,
}


def moment(index):
    """Returns one scan split between two lidars, and then its pose. The first also has a bad
    cloud."""
    stamp, (points, lidar) = bagging.START + index * 10**9, stage.view(index)
    if index == 0:
        cut = bagging.cloud(points[:10], stamp - 10**9)
        cut.width += 1
        yield "/rear", stamp - 10**9, cut
    yield "/front", stamp, bagging.cloud(points[points["x"] > 0], stamp)
    yield "/rear", stamp + 1, bagging.cloud(points[points["x"] <= 0], stamp)
    yield (
        "/tf",
        stamp + 10**8,
        bagging.transforms(("odom", "lidar", lidar, stage.LEVEL), stamp=stamp),
    )


def as_rclpy(message, kind):
    return deserialize_message(
        bytes(bagging.ROS2.serialize_cdr(message, message.__msgtype__)), kind
    )


def test_two_lidars_a_late_transform_and_a_bad_cloud(start, tmp_path):
    (tmp_path / "robot.yaml").write_text(PARAMETERS)
    parameters = ["--params-file", tmp_path / "robot.yaml"]
    moments = [list(moment(index)) for index in range(4)]
    bag = bagging.write(tmp_path / "bag", [message for messages in moments for message in messages])
    command = [PROGRAM, "segment", bag, "-o", tmp_path / "out.mcap", "--outputs=all", *parameters]
    subprocess.run(command, check=True)
    offline = bagging.read(tmp_path / "out.mcap")

    client = start(*parameters, outputs=[])
    for name, kind in OUTPUTS.items():
        client.listen(f"/sparseg/output/{name}", kind, name)
    publishers = {"/tf": client.node.create_publisher(TFMessage, "/tf", 10)}
    publishers |= {topic: client.connect(topic) for topic in ("/front", "/rear")}
    client.wait_for(publishers["/tf"].get_subscription_count, "the node to hear /tf")
    for count, messages in enumerate(moments, 1):
        for topic, _, message in messages:
            publishers[topic].publish(as_rclpy(message, publishers[topic].msg_type))
            client.spin(0.05)
        client.wait_for(lambda n=count: all(len(client.heard[it]) == n for it in OUTPUTS), "all")

    for name, kind in OUTPUTS.items():
        expected = [as_rclpy(message, kind) for _, message in offline[f"/sparseg/output/{name}"]]
        assert client.heard[name] == expected, name
    assert client.heard["objects"][-1].detections
    assert counts(client.next_diagnostics()) == [9, 8, 0, 1]
