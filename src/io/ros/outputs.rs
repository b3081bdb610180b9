//! Encodes a frame's results as ROS messages, for both the node and output bags.

use anyhow::Result;
use nalgebra::{Matrix2, Matrix6, Point3, Translation3, UnitQuaternion, Vector3};

use super::{
    definitions::{DETECTIONS, MARKERS, OCCUPANCY_GRID, ODOMETRY, POINT_CLOUD},
    encode::{cdr, encode_cloud},
    messages::{self, Detection3D, Marker, ObjectHypothesisWithPose, OccupancyGrid, StampedArray},
};
use crate::{
    cloud::{Cloud, Datatype, Layout, StampedCloud},
    frame::Pose,
    pipeline::{ClassTable, CostGrid, Estimate, Object, Output, Results, Settings, Topic},
};

/// The frame of sparseg's own odometry. The node does not publish it on tf, where it could conflict
/// with the robot's odometry.
pub const ODOMETRY_FRAME: &str = "sparseg_odom";

/// The ROS message type of an output.
pub fn message_type(output: Output) -> &'static str {
    match output {
        Output::Objects => DETECTIONS,
        Output::Markers => MARKERS,
        Output::Grid => OCCUPANCY_GRID,
        Output::Odometry => ODOMETRY,
        _ => POINT_CLOUD,
    }
}

/// Encodes the message for one topic. Returns `None` if nothing may be published: the frame has no
/// scan of the topic's lidar, or the data is not valid. A robot that gets no message stops.
pub fn encode_output(
    topic: &Topic,
    results: &Results,
    settings: &Settings,
) -> Option<Result<Vec<u8>>> {
    let scan =
        results.scans.iter().find(|scan| topic.input.is_none_or(|input| input == scan.input))?;
    Some(match topic.output {
        Output::Objects => detections(results, &settings.table),
        Output::Tracks => tracks(results, &settings.table),
        Output::Markers => markers(results, &settings.table),
        Output::Grid => encode_grid(results.grid.as_ref()?),
        Output::Occupied => occupied(results.grid.as_ref().filter(|grid| grid.is_current)?),
        Output::Odometry => odometry(results, results.odometry.as_ref()?),
        output if !scan.has_output(output) => return None,
        output => {
            scan.output(output, settings).map_err(Into::into).and_then(|cloud| encode_cloud(&cloud))
        }
    })
}

fn pose_message(results: &Results, position: [f64; 3], yaw: f32) -> messages::Pose {
    let rotation = UnitQuaternion::from_euler_angles(0.0, 0.0, yaw.into());
    message_of(results.to_header_frame * Pose::from_parts(position.into(), rotation))
}

fn message_of(pose: Pose) -> messages::Pose {
    messages::Pose { position: pose.translation.into(), orientation: pose.rotation.coords.into() }
}

fn odometry(results: &Results, motion: &Estimate) -> Result<Vec<u8>> {
    /// So large that a filter gives no weight to a velocity that is not known.
    const UNKNOWN_VARIANCE: f64 = 1e6;
    let (linear, angular, twist_covariance) = match motion.velocity {
        Some(velocity) => (velocity.linear, velocity.angular, velocity.covariance),
        None => (Vector3::zeros(), Vector3::zeros(), Matrix6::identity() * UNKNOWN_VARIANCE),
    };
    let message = messages::Odometry {
        header: results.header.in_frame(ODOMETRY_FRAME),
        child_frame_id: &results.vehicle_frame,
        pose: message_of(motion.pose),
        pose_covariance: rotated_covariance(&motion.covariance, &motion.pose),
        linear: linear.into(),
        angular: angular.into(),
        twist_covariance: twist_covariance.into(),
    };
    cdr(&message, 0)
}

fn detections(results: &Results, table: &ClassTable) -> Result<Vec<u8>> {
    let detection = |object: &Object| {
        let centre = pose_message(results, object.centre, object.yaw);
        let (class_id, score) = (table.name_of(object.class), object.score.into());
        let covariance = pose_covariance(object, &results.to_header_frame);
        let hypothesis = ObjectHypothesisWithPose { class_id, score, pose: centre, covariance };
        Detection3D {
            header: &results.header,
            results: vec![hypothesis],
            bbox_center: centre,
            bbox_size: object.size.map(f64::from),
            id: object.id.to_string(),
        }
    };
    let items = &results.objects.iter().map(detection).collect::<Vec<_>>();
    cdr(&StampedArray { header: &results.header, items }, 0)
}

/// The covariance of an object's x, y, z, roll, pitch and yaw. A box is upright by definition, so
/// its roll and pitch have no error.
fn pose_covariance(object: &Object, to_header_frame: &Pose) -> [[f64; 6]; 6] {
    let [z, yaw] = object.z_and_yaw_variances();
    let mut covariance = Matrix6::from_diagonal(&[0.0, 0.0, z, 0.0, 0.0, yaw].into());
    covariance.fixed_view_mut::<2, 2>(0, 0).copy_from(&Matrix2::from(object.covariance));
    rotated_covariance(&covariance.cast(), to_header_frame)
}

/// Rotates a 6 x 6 pose covariance by the rotation of `pose`, into the axes of the parent frame.
fn rotated_covariance(covariance: &Matrix6<f64>, pose: &Pose) -> [[f64; 6]; 6] {
    let rotation = Matrix2::identity().kronecker(pose.rotation.to_rotation_matrix().matrix());
    (rotation * covariance * rotation.transpose()).into()
}

fn tracks(results: &Results, table: &ClassTable) -> Result<Vec<u8>> {
    let point = |object: &Object| {
        let [x, y, z] = pose_message(results, object.centre, 0.0)
            .position
            .map(|metres| (metres as f32).to_le_bytes());
        let velocity = Vector3::new(object.velocity[0], object.velocity[1], 0.0);
        let [vx, vy, vz] =
            <[f32; 3]>::from(results.to_header_frame.cast() * velocity).map(f32::to_le_bytes);
        let class = table.published_ids[usize::from(object.class)];
        let (id, age) = (u32::from(object.id).to_le_bytes(), object.age.to_le_bytes());
        let flags = [object.is_moving.into(), object.is_relative.into(), 0, 0];
        [x, y, z, vx, vy, vz, id, [class, 0, 0, 0], age, flags]
    };
    let floats = ["x", "y", "z", "vx", "vy", "vz"].map(|name| (name, Datatype::Float32, 1));
    let others = [
        ("object_id", Datatype::Uint32, 1),
        ("class_id", Datatype::Uint8, 1),
        ("padding", Datatype::Uint8, 3),
        ("age", Datatype::Float32, 1),
        ("is_moving", Datatype::Uint8, 1),
        ("is_relative", Datatype::Uint8, 1),
        ("padding", Datatype::Uint8, 2),
    ];
    let mut layout =
        Layout::packed(results.objects.len() as u32, 1, floats.into_iter().chain(others));
    layout.fields.retain(|field| field.name != "padding");
    let cloud = Cloud::new(layout, results.objects.iter().flat_map(point).flatten().collect())?;
    encode_cloud(&StampedCloud { header: results.header.clone(), is_dense: true, cloud })
}

fn markers(results: &Results, table: &ClassTable) -> Result<Vec<u8>> {
    const ARROW: i32 = 0;
    const CUBE: i32 = 1;
    const TEXT: i32 = 9;
    const DELETE_ALL: i32 = 3;

    let blank = Marker {
        header: results.header.clone(),
        pose: messages::Pose { position: [0.0; 3], orientation: [0.0, 0.0, 0.0, 1.0] },
        ..Marker::default()
    };
    // RViz treats a repeated namespace and id as an error. This marker is the only one with no
    // namespace, so it cannot conflict with another.
    let mut all = vec![Marker { action: DELETE_ALL, ..blank.clone() }];
    for object @ &Object { id, centre: [x, y, z], size, velocity: [vx, vy], .. } in &results.objects
    {
        let [red, green, blue] = table.color_of(object.class).map(|byte| f32::from(byte) / 255.0);
        let marker = |ns, shape, pose, scale: [f32; 3], alpha| Marker {
            ns,
            id: id.into(),
            r#type: shape,
            pose,
            scale: scale.map(f64::from),
            color: [red, green, blue, alpha],
            ..blank.clone()
        };
        all.push(marker("boxes", CUBE, pose_message(results, [x, y, z], object.yaw), size, 0.4));
        let speed = vx.hypot(vy);
        let above = pose_message(results, [x, y, z + f64::from(size[2]) / 2.0 + 0.4], 0.0);
        let text = format!("{} {id}\n{speed:.1} m/s", table.name_of(object.class));
        all.push(Marker { text, ..marker("names", TEXT, above, [0.0, 0.0, 0.35], 1.0) });
        if object.is_moving {
            let ahead = pose_message(results, [x, y, z], vy.atan2(vx));
            all.push(marker("velocities", ARROW, ahead, [speed, 0.1, 0.1], 1.0));
        }
    }
    cdr(&all, 0)
}

/// Encodes an `OccupancyGrid`.
pub fn encode_grid(grid: &CostGrid) -> Result<Vec<u8>> {
    let message = OccupancyGrid {
        header: &grid.header,
        map_load_time: grid.header.stamp,
        resolution: grid.resolution as f32,
        width: grid.side as u32,
        height: grid.side as u32,
        origin: message_of(grid.to_header_frame * Translation3::from(grid.origin)),
        data: bytemuck::cast_slice(&grid.costs),
    };
    cdr(&message, grid.costs.len())
}

fn occupied(grid: &CostGrid) -> Result<Vec<u8>> {
    /// The points' height above the ground, in metres. It is within the default limits of Nav2's
    /// collision monitor.
    const HEIGHT: f64 = 0.25;
    let point = |[x, y]: [f64; 2]| {
        (grid.to_header_frame * Point3::new(x, y, grid.origin[2] + HEIGHT)).cast::<f32>()
    };
    let points: Vec<[f32; 3]> = grid.lethal_cells().map(|cell| point(cell).into()).collect();
    let layout = Layout::packed(
        points.len() as u32,
        1,
        ["x", "y", "z"].map(|name| (name, Datatype::Float32, 1)),
    );
    let cloud =
        Cloud::new(layout, points.as_flattened().iter().flat_map(|it| it.to_le_bytes()).collect())?;
    encode_cloud(&StampedCloud { header: grid.header.clone(), is_dense: true, cloud })
}
