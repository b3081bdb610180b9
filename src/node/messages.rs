//! Between ROS's messages and the library's types.

use std::sync::Mutex;

use r2r::{
    Clock,
    sensor_msgs::msg::{PointCloud2, PointField},
    std_msgs::msg::Header,
};
use sparseg::cloud::{Cloud, Error, Field, Layout};

/// What a message has besides its cloud.
pub struct Envelope {
    pub header: Header,
    is_dense: bool,
}

pub fn open(message: PointCloud2) -> Result<(Envelope, Cloud), Error> {
    let PointCloud2 {
        header,
        height,
        width,
        fields,
        is_bigendian,
        point_step,
        row_step,
        data,
        is_dense,
    } = message;
    let field = |PointField { name, offset, datatype, count }| {
        Ok(Field { name, offset, datatype: datatype.try_into()?, count })
    };
    let fields = fields.into_iter().map(field).collect::<Result<_, Error>>()?;
    let cloud =
        Cloud::new(Layout { width, height, fields, point_step, row_step, is_bigendian }, data)?;
    Ok((Envelope { header, is_dense }, cloud))
}

impl Envelope {
    pub fn around(&self, cloud: Cloud) -> PointCloud2 {
        let (Layout { width, height, fields, point_step, row_step, is_bigendian }, data) =
            cloud.into_parts();
        let field = |Field { name, offset, datatype, count }| PointField {
            name,
            offset,
            datatype: datatype as u8,
            count,
        };
        let (header, fields) = (self.header.clone(), fields.into_iter().map(field).collect());
        PointCloud2 {
            header,
            height,
            width,
            fields,
            is_bigendian,
            point_step,
            row_step,
            data,
            is_dense: self.is_dense,
        }
    }
}

pub fn header_now(clock: &Mutex<Clock>) -> Header {
    let now = clock.lock().ok().and_then(|mut clock| clock.get_now().ok()).unwrap_or_default();
    Header { stamp: Clock::to_builtin_time(&now), frame_id: String::new() }
}
