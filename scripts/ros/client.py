"""Starts sparseg_node and talks to it from rclpy, for the demo and the tests."""

import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from numpy.typing import NDArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2, PointField

# In the order of PointField's numbers, from 1.
FIELD_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"]
PATIENCE_SECONDS = 30.0


def to_message(points: NDArray[np.void], second: int) -> PointCloud2:
    """`points` is a structured array of one or two dimensions."""
    height, width = np.atleast_2d(points).shape
    message = PointCloud2(height=height, width=width, point_step=points.itemsize)
    message.header.stamp.sec, message.header.frame_id = second, "lidar"
    message.row_step = width * points.itemsize
    message.data.frombytes(points.tobytes())
    for name, (kind, offset, *_) in (points.dtype.fields or {}).items():
        datatype = FIELD_TYPES.index(kind.base.str[1:]) + 1
        count = kind.itemsize // kind.base.itemsize
        message.fields.append(PointField(name=name, offset=offset, datatype=datatype, count=count))
    return message


def to_array(message: PointCloud2) -> NDArray[np.void]:
    layout: Any = {
        "names": [field.name for field in message.fields],
        "formats": [FIELD_TYPES[field.datatype - 1] for field in message.fields],
        "offsets": [field.offset for field in message.fields],
        "itemsize": message.point_step,
    }
    return np.frombuffer(message.data, np.dtype(layout))


def values(report: DiagnosticArray) -> dict[str, str]:
    return {pair.key: pair.value for status in report.status for pair in status.values}


class Client:
    """Owns one node process. `heard` holds every message, by the last part of its topic's name."""

    def __init__(self, command: list[str], prefix: str, log: IO[str] | None = None) -> None:
        self.process = subprocess.Popen(command, stderr=log)
        self.node = rclpy.create_node("sparseg_client")
        self.prefix = prefix
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self.topics = {
            f"{prefix}/output/labeled": PointCloud2,
            f"{prefix}/output/colored": PointCloud2,
            f"{prefix}/debug/timing": DiagnosticArray,
            "/diagnostics": DiagnosticArray,
        }
        for topic, kind in self.topics.items():
            self.node.create_subscription(kind, topic, self.heard[topic.split("/")[-1]].append, 50)

    def connect(self, topic: str = "", reliable: bool = True) -> None:
        """Becomes the lidar's driver, and waits until both sides have found each other."""
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self.driver = self.node.create_publisher(
            PointCloud2,
            topic or f"{self.prefix}/input/pointcloud",
            QoSProfile(depth=5, reliability=policy),
        )
        self.wait_for(lambda: all(map(self.node.count_publishers, self.topics)), "the node")
        self.wait_for(self.driver.get_subscription_count, "the node's subscription")
        self.next_diagnostics()

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.process.poll() is not None:
                raise RuntimeError(f"the node ended with status {self.process.returncode}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}")
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def reply_to(self, cloud: PointCloud2, topic: str) -> Any:
        def replies() -> list[Any]:
            return [message for message in self.heard[topic] if message.header == cloud.header]

        self.wait_for(replies, f"a message on {topic}")
        return replies()[0]

    def label(self, cloud: PointCloud2) -> PointCloud2:
        self.driver.publish(cloud)
        return self.reply_to(cloud, "labeled")

    def next_diagnostics(self) -> DiagnosticArray:
        """A report that was made after this call."""
        now, reports = time.time(), self.heard["diagnostics"]

        def is_fresh() -> bool:
            stamp = reports[-1].header.stamp
            return bool(stamp.sec + stamp.nanosec / 1e9 > now)

        self.wait_for(lambda: reports and is_fresh(), "/diagnostics")
        return reports[-1]

    def stop(self, how: signal.Signals = signal.SIGINT) -> int:
        """Returns the node's exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.node.destroy_node()
