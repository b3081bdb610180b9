//! Converts r2r's messages to the library's types. The library encodes outgoing messages itself.

use r2r::{
    geometry_msgs::msg::TransformStamped,
    nav_msgs::msg::Odometry,
    sensor_msgs::msg::{PointCloud2, PointField},
    std_msgs::msg as std_msgs,
};
use sparseg::{
    cloud::{Cloud, Error, Field, Header, Layout, StampedCloud, Time},
    pipeline::Transform,
};

pub fn header(std_msgs::Header { stamp, frame_id }: std_msgs::Header) -> Header {
    Header { stamp: Time { sec: stamp.sec, nanosec: stamp.nanosec }, frame_id }
}

pub fn cloud(message: PointCloud2) -> Result<StampedCloud, Error> {
    let PointCloud2 { height, width, is_bigendian, point_step, row_step, is_dense, .. } = message;
    let field = |PointField { name, offset, datatype, count }| {
        Ok(Field { name, offset, datatype: datatype.try_into()?, count })
    };
    let fields = message.fields.into_iter().map(field).collect::<Result<_, Error>>()?;
    let layout = Layout { width, height, fields, point_step, row_step, is_bigendian };
    Ok(StampedCloud {
        header: header(message.header),
        is_dense,
        cloud: Cloud::new(layout, message.data)?,
    })
}

pub fn odometry(message: Odometry) -> Transform {
    let (shift, turn) = (message.pose.pose.position, message.pose.pose.orientation);
    let (shift, turn) = ([shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w]);
    Transform::from_message(header(message.header), message.child_frame_id, shift, turn)
}

pub fn transform(message: TransformStamped) -> Transform {
    let (shift, turn) = (message.transform.translation, message.transform.rotation);
    let (shift, turn) = ([shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w]);
    Transform::from_message(header(message.header), message.child_frame_id, shift, turn)
}
