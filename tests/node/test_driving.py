"""What Nav2 hears from the node with our example's parameters, as things go wrong."""

import itertools

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from tf2_msgs.msg import TFMessage

from client import seconds_of, to_array, to_message
from rig import CONFIG, ERROR, LATCHED, OK, WARN, await_status, change
from sparseg.training.simulator import ids as street


class Robot:
    """A robot that stands still, and sends a scan every tenth of a second."""

    def __init__(self, client):
        self.client, self.heard, self.scans = client, client.heard, 0
        client.listen("/sparseg/output/grid", OccupancyGrid, "grid", LATCHED)
        self.tf = client.node.create_publisher(TFMessage, "/tf", 10)
        client.connect()
        client.wait_for(self.tf.get_subscription_count, "the node to hear /tf")

    def see(self, points, pose_after=0.0):
        """Sends a scan, and its pose unless `pose_after` is None. Returns the grid."""
        self.scans += 1
        cloud = to_message(points, 1 + self.scans / 10)
        pose = TransformStamped(child_frame_id="lidar")
        pose.header.stamp, pose.header.frame_id = cloud.header.stamp, "odom"
        pose.transform.translation.z = 1.73
        self.client.driver.publish(cloud)
        if pose_after is not None:
            self.client.spin(pose_after)
            self.tf.publish(TFMessage(transforms=[pose]))
        self.client.reply_to(cloud, "timing")
        grids = self.heard["grid"]
        self.client.wait_for(lambda: grids and grids[-1].header.stamp == cloud.header.stamp, "grid")
        return np.array(grids[-1].data)

    def beats(self):
        """Returns the scans for which `occupied` was published."""
        self.client.next_diagnostics()
        return [round(10 * seconds_of(message)) - 10 for message in self.heard["occupied"]]


@pytest.fixture
def robot(start):
    outputs = ("obstacles", "ground", "occupied")
    return Robot(start("--params-file", CONFIG / "nav2_costmap.yaml", outputs=outputs))


def test_late_odometry_costs_no_scan_and_a_lost_one_stops_the_robot(robot, scene):
    points, truth = scene
    robot.see(points)
    grid = robot.see(points, pose_after=0.3)
    assert robot.beats() == [1, 2]
    for output, thing in [("obstacles", street.CAR), ("ground", street.ROAD)]:
        found = to_array(robot.heard[output][-1])
        assert np.isin(points["x"][truth == thing], found["x"]).mean() > 0.95

    without_cars = points[truth != street.CAR]
    assert (robot.see(without_cars, pose_after=None)[grid == 100] == 100).mean() > 0.9
    assert robot.heard["grid"][-1].header.frame_id == "odom"
    await_status(robot.client, "transforms", WARN, "no pose", lambda: robot.see(points, None))
    assert robot.beats() == [1, 2]


@pytest.mark.parametrize("topic", ["/wheels/odom", "/car/tf"])
def test_poses_are_found_on_an_odometry_topic_and_in_a_namespace(start, small, topic):
    client = start("-r", "~/input/pointcloud:=/car/points", outputs=())
    client.listen("/sparseg/output/grid", OccupancyGrid, "grid", LATCHED)
    driver = client.node.create_publisher(type(to_message(small, 1)), "/car/points", 10)
    poses = client.node.create_publisher(TFMessage if "tf" in topic else Odometry, topic, 10)
    for publisher in (driver, poses):
        client.wait_for(publisher.get_subscription_count, f"the node to hear {publisher.topic}")
    seconds = itertools.count(1)

    def drive():
        cloud = to_message(small, next(seconds))
        pose = (TransformStamped if "tf" in topic else Odometry)(child_frame_id="lidar")
        pose.header.stamp, pose.header.frame_id = cloud.header.stamp, "map"
        poses.publish(TFMessage(transforms=[pose]) if "tf" in topic else pose)
        driver.publish(cloud)

    source = "tf" if "tf" in topic else topic
    await_status(client, "transforms", OK, f"poses come from {source} in the frame", drive)
    client.wait_for(
        lambda: [it for it in client.heard["grid"] if it.header.frame_id == "map"], "it"
    )


def test_a_blind_lidar_is_an_error_and_a_dead_one_leaves_nothing_free(robot, scene, small):
    assert 0 in robot.see(scene[0])
    await_status(robot.client, "sensor", ERROR, "sees nothing", lambda: robot.see(small[:0]))
    assert robot.beats() == [1] and len(robot.heard["obstacles"]) == len(robot.heard["ground"]) == 1

    assert 0 in robot.see(scene[0])
    robot.client.wait_for(lambda: set(robot.heard["grid"][-1].data) == {-1, 100}, "it to expire")


def test_the_map_outlasts_a_changed_parameter(robot, scene):
    points, truth = scene
    lethal = robot.see(points) == 100
    assert not change(robot.client, {"grid.costs": ["road=40"]})
    grid = robot.see(points[truth == street.ROAD])
    assert 40 in grid and (grid[lethal] == 100).mean() > 0.9
