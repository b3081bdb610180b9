"""Writes and reads bags with `rosbags`. A message is (topic, nanoseconds, content)."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from sparseg.training.simulator.places import kitti_sensor, simulate

ROS2, ROS1 = get_typestore(Stores.ROS2_HUMBLE), get_typestore(Stores.ROS1_NOETIC)
ROS1.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
for name, members in {
    "VisionClass": "uint16 class_id\nstring class_name",
    "LabelInfo": "std_msgs/Header header\nVisionClass[] class_map\nfloat32 threshold",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\n"
    "geometry_msgs/PoseWithCovariance pose",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
    "BoundingBox3D bbox\nstring id",
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}.items():
    ROS2.register(get_types_from_msg(members, f"vision_msgs/msg/{name}"))

ROOT = Path(__file__).parents[2]
CLOUD = "sensor_msgs/msg/PointCloud2"
FIELD_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
START, PERIOD = 1_700_000_000_123_456_789, 100_000_000


@cache
def scan(seed, columns=150):
    return records(simulate(seed, "street", kitti_sensor(columns)))


def records(simulated):
    """Returns the points as a structured array, with the true ids in the field `label`."""
    kinds = [*((name, "f4") for name in ("x", "y", "z", "intensity")), ("label", "u4")]
    return np.rec.fromarrays([*simulated.points.T, simulated.ids], kinds)


def header(store, stamp, frame):
    time = store.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    return store.types["std_msgs/msg/Header"](*([7] if store is ROS1 else []), time, frame)


def cloud(points, stamp, frame="lidar", store=ROS2):
    fields = [
        store.types["sensor_msgs/msg/PointField"](name, at, FIELD_TYPES.index(kind.str[1:]) + 1, 1)
        for name, (kind, at) in points.dtype.fields.items()
    ]
    data = np.frombuffer(points.tobytes(), np.uint8)
    shape = (1, len(points), fields, False, points.itemsize, len(data))
    return store.types[CLOUD](header(store, stamp, frame), *shape, data, True)


def transforms(*links, store=ROS2, stamp=0):
    """A link is (parent, child, translation, quaternion)."""
    vector, quaternion, transform, stamped = (
        store.types[f"geometry_msgs/msg/{name}"]
        for name in ("Vector3", "Quaternion", "Transform", "TransformStamped")
    )
    return store.types["tf2_msgs/msg/TFMessage"](
        [
            stamped(
                header(store, stamp, parent), child, transform(vector(*shift), quaternion(*turn))
            )
            for parent, child, shift, turn in links
        ]
    )


def drive(count, store=ROS2, topic="/points"):
    """Clouds at 10 Hz, each recorded 3 ms after its stamp, among other messages."""
    for index in range(count):
        stamp = START + index * PERIOD
        yield topic, stamp + 3_000_000, cloud(scan(index % 6), stamp, store=store)
        yield "/chatter", stamp + 5_000_000, store.types["std_msgs/msg/String"](f"note {index}")


def fill(writer, messages, store, serialize):
    """Writes the messages. Content that is already bytes is written unchanged, as a cloud."""
    connections = {}
    with writer:
        for topic, time, content in messages:
            kind = getattr(content, "__msgtype__", CLOUD)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = content if isinstance(content, bytes) else serialize(content, kind)
            writer.write(connections[topic], time, data)


def write(path, messages, storage="SQLITE3", compression="NONE", version=9):
    writer = rosbag2.Writer(path, version=version, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    fill(writer, messages, ROS2, ROS2.serialize_cdr)
    return path


def write_ros1(path, messages, compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 100_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    fill(writer, messages, ROS1, ROS1.serialize_ros1)
    return path


def read(path):
    """Returns a list of (nanoseconds, content) for each topic."""
    topics = defaultdict(list)
    with AnyReader([path], default_typestore=ROS2) as reader:
        for connection, time, data in reader.messages():
            topics[connection.topic].append((time, reader.deserialize(data, connection.msgtype)))
    return dict(topics)


def points_of(message):
    layout = {
        "names": [field.name for field in message.fields],
        "formats": [FIELD_TYPES[field.datatype - 1] for field in message.fields],
        "offsets": [field.offset for field in message.fields],
        "itemsize": message.point_step,
    }
    return np.frombuffer(message.data, np.dtype(layout))


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def lethal_cells(grid):
    """Returns the x and y of each lethal cell's centre."""
    corner = grid.info.origin.position
    cells = np.argwhere(grid.data.reshape(grid.info.height, -1) == 100)[:, ::-1]
    return (cells + 0.5) * grid.info.resolution + (corner.x, corner.y)
