//! The definitions of the message types that sparseg writes. Readers such as Foxglove need them in
//! the bag.

/// The type of the input, and of all output clouds.
pub const POINT_CLOUD: &str = "sensor_msgs/msg/PointCloud2";
/// The type of `/diagnostics` and `~/debug/timing`.
pub const DIAGNOSTIC_ARRAY: &str = "diagnostic_msgs/msg/DiagnosticArray";
/// The type of `~/output/label_info`.
pub const LABEL_INFO: &str = "vision_msgs/msg/LabelInfo";
/// The type of `~/output/objects`.
pub const DETECTIONS: &str = "vision_msgs/msg/Detection3DArray";
/// The type of `~/output/markers`.
pub const MARKERS: &str = "visualization_msgs/msg/MarkerArray";
/// The type of `~/output/grid`.
pub const OCCUPANCY_GRID: &str = "nav_msgs/msg/OccupancyGrid";
/// The type of `odom_topic` and `~/output/odometry`.
pub const ODOMETRY: &str = "nav_msgs/msg/Odometry";
/// The type of `/tf` and `/tf_static`.
pub const TF_MESSAGE: &str = "tf2_msgs/msg/TFMessage";

/// Whether a message type is Livox's `CustomMsg`, which Livox drivers publish by default.
pub fn is_livox(kind: &str) -> bool {
    kind.starts_with("livox") && kind.ends_with("/CustomMsg")
}

const MEMBERS: &[(&str, &str)] = &[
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
    ("builtin_interfaces/msg/Duration", "int32 sec, uint32 nanosec"),
    ("std_msgs/msg/ColorRGBA", "float32 r, float32 g, float32 b, float32 a"),
    ("geometry_msgs/msg/Point", "float64 x, float64 y, float64 z"),
    (
        "geometry_msgs/msg/Pose",
        "geometry_msgs/Point position, geometry_msgs/Quaternion orientation",
    ),
    ("geometry_msgs/msg/PoseWithCovariance", "geometry_msgs/Pose pose, float64[36] covariance"),
    ("vision_msgs/msg/ObjectHypothesis", "string class_id, float64 score"),
    (
        "vision_msgs/msg/ObjectHypothesisWithPose",
        "vision_msgs/ObjectHypothesis hypothesis, geometry_msgs/PoseWithCovariance pose",
    ),
    ("vision_msgs/msg/BoundingBox3D", "geometry_msgs/Pose center, geometry_msgs/Vector3 size"),
    (
        "vision_msgs/msg/Detection3D",
        "std_msgs/Header header, vision_msgs/ObjectHypothesisWithPose[] results, \
         vision_msgs/BoundingBox3D bbox, string id",
    ),
    (DETECTIONS, "std_msgs/Header header, vision_msgs/Detection3D[] detections"),
    (
        "nav_msgs/msg/MapMetaData",
        "builtin_interfaces/Time map_load_time, float32 resolution, uint32 width, \
         uint32 height, geometry_msgs/Pose origin",
    ),
    (OCCUPANCY_GRID, "std_msgs/Header header, nav_msgs/MapMetaData info, int8[] data"),
    ("sensor_msgs/msg/CompressedImage", "std_msgs/Header header, string format, uint8[] data"),
    ("visualization_msgs/msg/UVCoordinate", "float32 u, float32 v"),
    ("visualization_msgs/msg/MeshFile", "string filename, uint8[] data"),
    (
        "visualization_msgs/msg/Marker",
        "std_msgs/Header header, string ns, int32 id, int32 type, int32 action, \
         geometry_msgs/Pose pose, geometry_msgs/Vector3 scale, std_msgs/ColorRGBA color, \
         builtin_interfaces/Duration lifetime, bool frame_locked, \
         geometry_msgs/Point[] points, std_msgs/ColorRGBA[] colors, string texture_resource, \
         sensor_msgs/CompressedImage texture, \
         visualization_msgs/UVCoordinate[] uv_coordinates, string text, string mesh_resource, \
         visualization_msgs/MeshFile mesh_file, bool mesh_use_embedded_materials",
    ),
    (MARKERS, "visualization_msgs/Marker[] markers"),
    ("geometry_msgs/msg/Twist", "geometry_msgs/Vector3 linear, geometry_msgs/Vector3 angular"),
    ("geometry_msgs/msg/TwistWithCovariance", "geometry_msgs/Twist twist, float64[36] covariance"),
    (
        ODOMETRY,
        "std_msgs/Header header, string child_frame_id, geometry_msgs/PoseWithCovariance pose, \
         geometry_msgs/TwistWithCovariance twist",
    ),
    // Common types for `--keep-topics`, because Humble's bags hold no definitions.
    (
        "sensor_msgs/msg/Image",
        "std_msgs/Header header, uint32 height, uint32 width, string encoding, \
         uint8 is_bigendian, uint32 step, uint8[] data",
    ),
    (
        "sensor_msgs/msg/RegionOfInterest",
        "uint32 x_offset, uint32 y_offset, uint32 height, uint32 width, bool do_rectify",
    ),
    (
        "sensor_msgs/msg/CameraInfo",
        "std_msgs/Header header, uint32 height, uint32 width, string distortion_model, \
         float64[] d, float64[9] k, float64[9] r, float64[12] p, uint32 binning_x, \
         uint32 binning_y, sensor_msgs/RegionOfInterest roi",
    ),
    (
        "sensor_msgs/msg/Imu",
        "std_msgs/Header header, geometry_msgs/Quaternion orientation, \
         float64[9] orientation_covariance, geometry_msgs/Vector3 angular_velocity, \
         float64[9] angular_velocity_covariance, geometry_msgs/Vector3 linear_acceleration, \
         float64[9] linear_acceleration_covariance",
    ),
    (
        "sensor_msgs/msg/LaserScan",
        "std_msgs/Header header, float32 angle_min, float32 angle_max, \
         float32 angle_increment, float32 time_increment, float32 scan_time, \
         float32 range_min, float32 range_max, float32[] ranges, float32[] intensities",
    ),
    ("sensor_msgs/msg/NavSatStatus", "int8 status, uint16 service"),
    (
        "sensor_msgs/msg/NavSatFix",
        "std_msgs/Header header, sensor_msgs/NavSatStatus status, float64 latitude, \
         float64 longitude, float64 altitude, float64[9] position_covariance, \
         uint8 position_covariance_type",
    ),
    (
        "sensor_msgs/msg/JointState",
        "std_msgs/Header header, string[] name, float64[] position, float64[] velocity, \
         float64[] effort",
    ),
    ("geometry_msgs/msg/PoseStamped", "std_msgs/Header header, geometry_msgs/Pose pose"),
    (
        "geometry_msgs/msg/PoseWithCovarianceStamped",
        "std_msgs/Header header, geometry_msgs/PoseWithCovariance pose",
    ),
    ("geometry_msgs/msg/TwistStamped", "std_msgs/Header header, geometry_msgs/Twist twist"),
    ("nav_msgs/msg/Path", "std_msgs/Header header, geometry_msgs/PoseStamped[] poses"),
    ("rosgraph_msgs/msg/Clock", "builtin_interfaces/Time clock"),
    ("std_msgs/msg/String", "string data"),
];

/// Returns a type's definition in the `ros2msg` format: its members, and then each type that they
/// use. Returns `None` for an unknown type.
pub fn definition(kind: &str) -> Option<String> {
    let mut kinds = vec![kind.to_owned()];
    let mut text = String::new();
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
