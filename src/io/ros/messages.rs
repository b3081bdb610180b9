//! ROS message types, with their fields in the order of their `.msg` files. Some nested messages
//! are flattened, which does not change the encoding.

use serde::{Deserialize, Serialize, Serializer};

use super::decode::AtMost;
use crate::cloud::{Header, MAX_FIELDS, MAX_POINTS, Time};

type Vector3 = [f64; 3];
type Quaternion = [f64; 4];
type ColorRgba = [f32; 4];

/// Serializes the bytes with one copy. By default, serde would handle them one by one.
fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

#[derive(Serialize, Deserialize)]
pub struct PointField {
    pub name: String,
    pub offset: u32,
    pub datatype: u8,
    pub count: u32,
}

/// The flags are bytes and not `bool`, because some drivers write values other than 1 for true.
#[derive(Serialize, Deserialize)]
pub struct PointCloud2<'a> {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub fields: AtMost<PointField, MAX_FIELDS>,
    pub is_bigendian: u8,
    pub point_step: u32,
    pub row_step: u32,
    #[serde(serialize_with = "as_bytes")]
    pub data: &'a [u8],
    pub is_dense: u8,
}

#[derive(Deserialize)]
pub struct LivoxPoint {
    pub offset_time: u32,
    pub xyz: [f32; 3],
    pub reflectivity: u8,
    pub tag: u8,
    pub line: u8,
}

#[derive(Deserialize)]
pub struct LivoxCustomMsg {
    pub header: Header,
    _timebase: u64,
    _point_num: u32,
    _lidar_id: u8,
    _rsvd: [u8; 3],
    pub points: AtMost<LivoxPoint, MAX_POINTS>,
}

/// `Seq` is the type of the sequence number that starts a header in ROS 1. It is `()` in ROS 2.
#[derive(Serialize, Deserialize)]
pub struct TransformStamped<Seq = ()> {
    pub seq: Seq,
    pub header: Header,
    pub child_frame_id: String,
    pub translation: Vector3,
    pub rotation: Quaternion,
}

/// The first fields of a `nav_msgs/Odometry`. The rest is not read.
#[derive(Deserialize)]
pub struct OdometryPose {
    pub header: Header,
    pub child_frame_id: String,
    pub position: Vector3,
    pub orientation: Quaternion,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Pose {
    pub position: Vector3,
    pub orientation: Quaternion,
}

#[derive(Serialize)]
pub struct VisionClass {
    pub class_id: u16,
    pub class_name: String,
}

#[derive(Serialize)]
pub struct LabelInfo<'a> {
    pub header: &'a Header,
    pub class_map: Vec<VisionClass>,
    pub threshold: f32,
}

#[derive(Serialize)]
pub struct ObjectHypothesisWithPose<'a> {
    pub class_id: &'a str,
    pub score: f64,
    pub pose: Pose,
    pub covariance: [[f64; 6]; 6],
}

#[derive(Serialize)]
pub struct Detection3D<'a> {
    pub header: &'a Header,
    pub results: Vec<ObjectHypothesisWithPose<'a>>,
    pub bbox_center: Pose,
    pub bbox_size: Vector3,
    pub id: String,
}

/// A `Detection3DArray` or a `DiagnosticArray`.
#[derive(Serialize)]
pub struct StampedArray<'a, T> {
    pub header: &'a Header,
    pub items: &'a [T],
}

#[derive(Clone, Default, Serialize)]
pub struct Marker {
    pub header: Header,
    pub ns: &'static str,
    pub id: i32,
    pub r#type: i32,
    pub action: i32,
    pub pose: Pose,
    pub scale: Vector3,
    pub color: ColorRgba,
    pub lifetime: Time,
    pub frame_locked: bool,
    pub points: Vec<Vector3>,
    pub colors: Vec<ColorRgba>,
    pub texture_resource: String,
    pub texture_header: Header,
    pub texture_format: String,
    pub texture_data: Vec<u8>,
    pub uv_coordinates: Vec<[f32; 2]>,
    pub text: String,
    pub mesh_resource: String,
    pub mesh_filename: String,
    pub mesh_data: Vec<u8>,
    pub mesh_use_embedded_materials: bool,
}

#[derive(Serialize)]
pub struct OccupancyGrid<'a> {
    pub header: &'a Header,
    pub map_load_time: Time,
    pub resolution: f32,
    pub width: u32,
    pub height: u32,
    pub origin: Pose,
    #[serde(serialize_with = "as_bytes")]
    pub data: &'a [u8],
}

#[derive(Serialize)]
pub struct Odometry<'a> {
    pub header: Header,
    pub child_frame_id: &'a str,
    pub pose: Pose,
    pub pose_covariance: [[f64; 6]; 6],
    pub linear: Vector3,
    pub angular: Vector3,
    pub twist_covariance: [[f64; 6]; 6],
}
