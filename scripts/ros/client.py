"""Starts sparseg_node and talks to it from rclpy, for the demo and the tests."""

import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from numpy.typing import NDArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2, PointField

# The NumPy types of PointField's datatype constants, which start at 1.
FIELD_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"]
TIMEOUT_SECONDS = 30.0
XYZI = np.dtype([(name, "f4") for name in ("x", "y", "z", "intensity")])


def to_message(points: NDArray[np.void], seconds: float, frame: str = "lidar") -> PointCloud2:
    """`points` is a structured array of one or two dimensions."""
    height, width = np.atleast_2d(points).shape
    message = PointCloud2(height=height, width=width, point_step=points.itemsize)
    stamp, message.header.frame_id = message.header.stamp, frame
    stamp.sec, stamp.nanosec = divmod(round(seconds * 1e9), 10**9)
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


def seconds_of(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9)


def values(report: DiagnosticArray) -> dict[str, str]:
    return {pair.key: pair.value for status in report.status for pair in status.values}


class Client:
    """Runs one node process. `heard` holds every received message, by its topic's short name."""

    def __init__(
        self,
        command: list[str],
        prefix: str,
        log: IO[str] | None = None,
        outputs: Sequence[str] = ("labeled", "colored"),
    ) -> None:
        self.process = subprocess.Popen(command, stderr=log)
        self.node = rclpy.create_node("sparseg_client")
        self.prefix = prefix
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self.topics: list[str] = []
        for output in outputs:
            self.listen(f"{prefix}/output/{output}", PointCloud2, output)
        self.listen(f"{prefix}/debug/timing", DiagnosticArray, "timing")
        self.listen("/diagnostics", DiagnosticArray, "diagnostics")

    def listen(self, topic: str, kind: type, name: str, qos: QoSProfile | int = 50) -> None:
        self.topics.append(topic)
        self.node.create_subscription(kind, topic, self.heard[name].append, qos)

    def connect(self, topic: str = "", reliable: bool = True) -> Any:
        """Creates a cloud publisher, and waits until it and the node have discovered each other."""
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self.driver = self.node.create_publisher(
            PointCloud2,
            topic or f"{self.prefix}/input/pointcloud",
            QoSProfile(depth=5, reliability=policy),
        )
        self.wait_for(lambda: all(map(self.node.count_publishers, self.topics)), "the node")
        self.wait_for(self.driver.get_subscription_count, "the node's subscription")
        self.next_diagnostics()
        return self.driver

    def spin(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left)

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if self.process.poll() is not None:
                raise RuntimeError(f"the node ended with status {self.process.returncode}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}")
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def reply_to(self, cloud: PointCloud2, topic: str) -> Any:
        def replies() -> list[Any]:
            return [reply for reply in self.heard[topic] if reply.header == cloud.header]

        self.wait_for(replies, f"a message on {topic}")
        return replies()[0]

    def label(self, cloud: PointCloud2) -> PointCloud2:
        self.driver.publish(cloud)
        return self.reply_to(cloud, "labeled")

    def next_diagnostics(self) -> DiagnosticArray:
        """Waits for a diagnostics report that is stamped after this call, and returns it."""
        now, reports = time.time(), self.heard["diagnostics"]
        self.wait_for(lambda: reports and seconds_of(reports[-1]) > now, "/diagnostics")
        return reports[-1]

    def stop(self, how: signal.Signals = signal.SIGINT) -> int:
        """Stops the node, and returns its exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.process.kill()
            self.node.destroy_node()
