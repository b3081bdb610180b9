//! Between r2r's messages and the library's types.

use r2r::{
    builtin_interfaces::msg::Time,
    diagnostic_msgs::msg::{DiagnosticArray, DiagnosticStatus, KeyValue},
    geometry_msgs::msg::TransformStamped,
    sensor_msgs::msg::{PointCloud2, PointField},
    std_msgs::msg as std_msgs,
    vision_msgs::msg::{LabelInfo, VisionClass},
};
use sparseg::{
    Settings, Transform,
    cloud::{Cloud, Error, Field, Layout},
    io::ros::{CloudMessage, Header, Status},
};

/// r2r panics on a NUL in a string.
pub fn text(own: &str) -> String {
    own.replace('\0', "")
}

pub fn header_of(message: &PointCloud2) -> Header {
    let std_msgs::Header { stamp, frame_id } = &message.header;
    Header { seconds: stamp.sec, nanoseconds: stamp.nanosec, frame: frame_id.clone() }
}

fn header(Header { seconds, nanoseconds, frame }: Header) -> std_msgs::Header {
    std_msgs::Header { stamp: Time { sec: seconds, nanosec: nanoseconds }, frame_id: frame }
}

pub fn open(message: PointCloud2) -> Result<CloudMessage, Error> {
    let header = header_of(&message);
    let PointCloud2 {
        height,
        width,
        fields,
        is_bigendian,
        point_step,
        row_step,
        data,
        is_dense,
        ..
    } = message;
    let field = |PointField { name, offset, datatype, count }| {
        Ok(Field { name, offset, datatype: datatype.try_into()?, count })
    };
    let fields = fields.into_iter().map(field).collect::<Result<_, Error>>()?;
    let cloud =
        Cloud::new(Layout { width, height, fields, point_step, row_step, is_bigendian }, data)?;
    Ok(CloudMessage { header, is_dense, cloud })
}

pub fn point_cloud(message: CloudMessage) -> PointCloud2 {
    let (Layout { width, height, fields, point_step, row_step, is_bigendian }, data) =
        message.cloud.into_parts();
    let field = |Field { name, offset, datatype, count }| PointField {
        name,
        offset,
        datatype: datatype as u8,
        count,
    };
    let (header, is_dense) = (header(message.header), message.is_dense);
    let fields = fields.into_iter().map(field).collect();
    PointCloud2 {
        header,
        height,
        width,
        fields,
        is_bigendian,
        point_step,
        row_step,
        data,
        is_dense,
    }
}

pub fn transform(
    TransformStamped { header, child_frame_id, transform }: TransformStamped,
) -> Transform {
    let (shift, turn) = (transform.translation, transform.rotation);
    Transform {
        parent: header.frame_id,
        child: child_frame_id,
        translation: [shift.x, shift.y, shift.z],
        rotation: [turn.x, turn.y, turn.z, turn.w],
    }
}

pub fn diagnostics(own: Header, statuses: Vec<Status>) -> DiagnosticArray {
    let status = |Status { level, name, message, hardware_id, values }| DiagnosticStatus {
        level: level as u8,
        name,
        message: text(&message),
        hardware_id,
        values: values
            .into_iter()
            .map(|(key, value)| KeyValue { key, value: text(&value) })
            .collect(),
    };
    DiagnosticArray { header: header(own), status: statuses.into_iter().map(status).collect() }
}

pub fn label_info(own: Header, settings: &Settings) -> LabelInfo {
    let class =
        |(id, name): (u8, String)| VisionClass { class_id: id.into(), class_name: text(&name) };
    LabelInfo {
        header: header(own),
        class_map: settings.outputs.class_names().into_iter().map(class).collect(),
        threshold: settings.config.min_probability as f32,
    }
}
