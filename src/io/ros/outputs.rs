//! A moment's results as messages, alike for the node and for a bag.

use nalgebra::{UnitQuaternion, Vector3};
use serde::Serialize;

use super::{
    definitions::{DETECTIONS, MARKERS, OCCUPANCY_GRID, POINT_CLOUD},
    encode::{Bytes, cdr, encode_cloud},
};
use crate::{
    ClassTable, Pose, Settings,
    cloud::{Cloud, Datatype, Header, Layout, StampedCloud},
    io::Failure,
    pipeline::{Output, Results, Scene, Topic},
    scene::{CostGrid, Object},
};

/// A position and a quaternion.
type PoseMessage = ([f64; 3], [f64; 4]);

pub fn message_type(output: Output) -> &'static str {
    match output {
        Output::Objects => DETECTIONS,
        Output::Markers => MARKERS,
        Output::Grid => OCCUPANCY_GRID,
        _ => POINT_CLOUD,
    }
}

/// `None` if the moment has no scan of the topic's lidar.
pub fn encode_output(
    topic: &Topic,
    results: &Results,
    settings: &Settings,
) -> Option<Result<Vec<u8>, Failure>> {
    let scan =
        results.scans.iter().find(|scan| topic.input.is_none_or(|input| input == scan.input))?;
    let scene = &results.scene;
    Some(match topic.output {
        Output::Objects => detections(scene, &settings.table),
        Output::Tracks => tracks(scene, &settings.table),
        Output::Markers => markers(scene, &settings.table),
        Output::Grid => occupancy_grid(scene, scene.grid.as_ref()?),
        output => scan
            .output(output, settings)
            .map_err(Failure::from)
            .and_then(|cloud| encode_cloud(&cloud)),
    })
}

fn pose_message(scene: &Scene, position: [f64; 3], yaw: f32) -> PoseMessage {
    let turn = UnitQuaternion::from_euler_angles(0.0, 0.0, yaw.into());
    let pose = scene.to_header_frame * Pose::from_parts(position.into(), turn);
    (pose.translation.into(), pose.rotation.coords.into())
}

fn class_name<'a>(object: &Object, table: &'a ClassTable) -> &'a str {
    &table.classes[usize::from(object.class)].name
}

fn detections(scene: &Scene, table: &ClassTable) -> Result<Vec<u8>, Failure> {
    let detection = |object: &Object| {
        let centre = pose_message(scene, object.centre, object.yaw);
        let no_covariance = [[0.0f64; 6]; 6];
        let hypothesis =
            (class_name(object, table), f64::from(object.score), centre, no_covariance);
        (&scene.header, vec![hypothesis], centre, object.size.map(f64::from), object.id.to_string())
    };
    cdr(&(&scene.header, scene.objects.iter().map(detection).collect::<Vec<_>>()), 0)
}

fn tracks(scene: &Scene, table: &ClassTable) -> Result<Vec<u8>, Failure> {
    let point = |object: &Object| {
        let [x, y, z] =
            pose_message(scene, object.centre, 0.0).0.map(|metres| (metres as f32).to_le_bytes());
        let velocity = Vector3::new(object.velocity[0], object.velocity[1], 0.0);
        let [vx, vy, vz] =
            <[f32; 3]>::from(scene.to_header_frame.cast() * velocity).map(f32::to_le_bytes);
        let class = table.published_ids[usize::from(object.class)];
        [x, y, z, vx, vy, vz, u32::from(object.id).to_le_bytes(), [class, 0, 0, 0]]
    };
    let floats = ["x", "y", "z", "vx", "vy", "vz"].map(|name| (name, Datatype::Float32, 1));
    let ids = [("object_id", Datatype::Uint32, 1), ("class_id", Datatype::Uint8, 1)];
    let packed = Layout::packed(scene.objects.len() as u32, 1, floats.into_iter().chain(ids));
    let data = scene.objects.iter().flat_map(point).flatten().collect();
    let cloud = Cloud::new(Layout { point_step: 32, ..packed }, data)?;
    encode_cloud(&StampedCloud { header: scene.header.clone(), is_dense: true, cloud })
}

#[derive(Default, Clone, Serialize)]
struct Marker {
    header: Header,
    namespace: &'static str,
    id: i32,
    shape: i32,
    action: i32,
    pose: PoseMessage,
    scale: [f64; 3],
    color: [f32; 4],
    lifetime: (i32, u32),
    frame_locked: bool,
    points: Vec<[f64; 3]>,
    colors: Vec<[f32; 4]>,
    texture_resource: String,
    texture: (Header, String, Vec<u8>),
    uv_coordinates: Vec<[f32; 2]>,
    text: String,
    mesh_resource: String,
    mesh_file: (String, Vec<u8>),
    mesh_use_embedded_materials: bool,
}

fn markers(scene: &Scene, table: &ClassTable) -> Result<Vec<u8>, Failure> {
    const ARROW: i32 = 0;
    const CUBE: i32 = 1;
    const TEXT: i32 = 9;
    const DELETE_ALL: i32 = 3;
    const SLOWEST_ARROW: f32 = 0.3;

    let blank = Marker {
        header: scene.header.clone(),
        pose: ([0.0; 3], [0.0, 0.0, 0.0, 1.0]),
        ..Marker::default()
    };
    // RViz takes a repeated namespace and id for an error, so only this one has no namespace.
    let mut all = vec![Marker { action: DELETE_ALL, ..blank.clone() }];
    for object @ &Object { id, centre: [x, y, z], size, velocity: [vx, vy], .. } in &scene.objects {
        let [red, green, blue] =
            table.classes[usize::from(object.class)].color.map(|byte| f32::from(byte) / 255.0);
        let marker = |namespace, shape, pose, scale: [f32; 3], alpha| Marker {
            namespace,
            id: id.into(),
            shape,
            pose,
            scale: scale.map(f64::from),
            color: [red, green, blue, alpha],
            ..blank.clone()
        };
        all.push(marker("boxes", CUBE, pose_message(scene, [x, y, z], object.yaw), size, 0.4));
        let speed = vx.hypot(vy);
        let above = pose_message(scene, [x, y, z + f64::from(size[2]) / 2.0 + 0.4], 0.0);
        let text = format!("{} {id}\n{speed:.1} m/s", class_name(object, table));
        all.push(Marker { text, ..marker("names", TEXT, above, [0.0, 0.0, 0.35], 1.0) });
        if speed > SLOWEST_ARROW {
            let ahead = pose_message(scene, [x, y, z], vy.atan2(vx));
            all.push(marker("velocities", ARROW, ahead, [speed, 0.1, 0.1], 1.0));
        }
    }
    cdr(&all, 0)
}

fn occupancy_grid(scene: &Scene, grid: &CostGrid) -> Result<Vec<u8>, Failure> {
    let Header { seconds, nanoseconds, .. } = scene.header;
    let side = grid.side as u32;
    let info = (
        (seconds, nanoseconds),
        grid.resolution as f32,
        side,
        side,
        pose_message(scene, grid.origin, 0.0),
    );
    cdr(&(&scene.header, info, Bytes(bytemuck::cast_slice(&grid.costs))), grid.costs.len())
}
