//! The members of the message types that we write, for readers such as Foxglove that know none.

use super::{DIAGNOSTIC_ARRAY, LABEL_INFO, POINT_CLOUD};

const TF_MESSAGE: &str = "tf2_msgs/msg/TFMessage";

const MEMBERS: [(&str, &str); 14] = [
    ("builtin_interfaces/msg/Time", "int32 sec, uint32 nanosec"),
    ("std_msgs/msg/Header", "builtin_interfaces/Time stamp, string frame_id"),
    (
        "sensor_msgs/msg/PointField",
        "uint8 INT8=1, uint8 UINT8=2, uint8 INT16=3, uint8 UINT16=4, uint8 INT32=5, \
         uint8 UINT32=6, uint8 FLOAT32=7, uint8 FLOAT64=8, string name, uint32 offset, \
         uint8 datatype, uint32 count",
    ),
    (
        POINT_CLOUD,
        "std_msgs/Header header, uint32 height, uint32 width, sensor_msgs/PointField[] fields, \
         bool is_bigendian, uint32 point_step, uint32 row_step, uint8[] data, bool is_dense",
    ),
    ("diagnostic_msgs/msg/KeyValue", "string key, string value"),
    (
        "diagnostic_msgs/msg/DiagnosticStatus",
        "byte OK=0, byte WARN=1, byte ERROR=2, byte STALE=3, byte level, string name, \
         string message, string hardware_id, diagnostic_msgs/KeyValue[] values",
    ),
    (DIAGNOSTIC_ARRAY, "std_msgs/Header header, diagnostic_msgs/DiagnosticStatus[] status"),
    ("vision_msgs/msg/VisionClass", "uint16 class_id, string class_name"),
    (LABEL_INFO, "std_msgs/Header header, vision_msgs/VisionClass[] class_map, float32 threshold"),
    ("geometry_msgs/msg/Vector3", "float64 x, float64 y, float64 z"),
    ("geometry_msgs/msg/Quaternion", "float64 x, float64 y, float64 z, float64 w"),
    (
        "geometry_msgs/msg/Transform",
        "geometry_msgs/Vector3 translation, geometry_msgs/Quaternion rotation",
    ),
    (
        "geometry_msgs/msg/TransformStamped",
        "std_msgs/Header header, string child_frame_id, geometry_msgs/Transform transform",
    ),
    (TF_MESSAGE, "geometry_msgs/TransformStamped[] transforms"),
];

/// In the `ros2msg` form: the type's members, and then each type that they need.
pub fn definition(kind: &str) -> Option<String> {
    let (mut kinds, mut text) = (vec![kind.to_owned()], String::new());
    for index in 0.. {
        let Some(kind) = kinds.get(index) else { break };
        if index > 0 {
            text += &format!("{}\nMSG: {}\n", "=".repeat(80), kind.replace("/msg/", "/"));
        }
        for member in MEMBERS.iter().find(|(known, _)| known == kind)?.1.split(", ") {
            text += &format!("{member}\n");
            let needed = member.split([' ', '[']).next()?.replace('/', "/msg/");
            if needed.contains('/') && !kinds.contains(&needed) {
                kinds.push(needed);
            }
        }
    }
    Some(text)
}
