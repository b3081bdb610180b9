"""The output `odometry`, as `rosbags` reads it."""

import numpy as np
import pytest

import bagging
import stage


def without_tf(count):
    return [message for message in stage.drive(count) if message[0] != "/tf"]


@pytest.mark.parametrize("has_tf", [False, True])
def test_the_pose_follows_the_lidar(desk, has_tf):
    messages = stage.drive(5) if has_tf else without_tf(5)
    found = desk.outputs(messages)
    last = found["odometry"][-1]
    assert (last.header.frame_id, last.child_frame_id) == ("sparseg_odom", "lidar")
    assert last.header.stamp == found["labeled"][-1].header.stamp
    position, speed = last.pose.pose.position, last.twist.twist.linear
    truth = np.subtract(stage.view(4)[1], stage.view(0)[1])
    np.testing.assert_allclose([position.x, position.y, position.z], truth, atol=0.05)
    assert speed.x == pytest.approx(10 * stage.METRES_A_SCAN, abs=0.3)
    covariance = last.pose.covariance.reshape(6, 6)
    np.testing.assert_allclose(covariance, covariance.T, atol=1e-12)
    assert np.linalg.eigvalsh(covariance).min() > 0 and covariance.max() < 0.11**2


def test_shards_are_refused(desk):
    bag = bagging.write(desk / "bag", without_tf(2))
    words = ["segment", bag, "-o", "out.mcap", "--outputs=odometry", "--shard=1/2"]
    desk.run(*words, status=1, says="depend on all earlier scans")
