//! Encodes and decodes the ROS messages that sparseg uses. It needs no ROS installation.

mod decode;
mod definitions;
mod encode;
mod messages;
mod outputs;
mod status;

pub use decode::{decode_cloud, decode_odometry, decode_transforms};
pub(crate) use definitions::definition;
pub use definitions::{
    DETECTIONS, DIAGNOSTIC_ARRAY, LABEL_INFO, MARKERS, OCCUPANCY_GRID, ODOMETRY, POINT_CLOUD,
    TF_MESSAGE, is_livox,
};
pub use encode::{encode_cloud, encode_label_info, encode_transforms};
pub use outputs::{ODOMETRY_FRAME, encode_grid, encode_output, message_type};
pub use status::{Level, Status, encode_statuses};
