//! Makes ground truth for points from 3D boxes, in the text formats of KITTI and OpenPCDet.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use nalgebra::{Matrix3, Matrix3x4, Rotation3, Vector3};

use super::read_text;
use crate::cloud::Cloud;

/// The id of a point that is in no box, and not near one.
pub const NO_BOXED_OBJECT: u32 = 1001;
const UNKNOWN: u32 = 0;
/// Points this close to the bottom of a box are unknown, because they are often ground.
const BOTTOM_MARGIN_M: f64 = 0.12;
/// Points this close outside a box are unknown, because limbs stick out of roughly drawn boxes.
const OUTER_MARGIN_M: f64 = 0.3;
/// The left, top, right and bottom edges of KITTI's camera image, in pixels.
const KITTI_IMAGE: [f64; 4] = [0.0, 0.0, 1242.0, 375.0];
/// SemanticKITTI's ids for the names that data sets give their boxes, in lower case.
const IDS: [(u32, &[&str]); 11] = [
    (10, &["car", "van", "vehicle"]),
    (11, &["bicycle"]),
    (13, &["bus"]),
    (15, &["motorcycle"]),
    (16, &["tram"]),
    (18, &["truck"]),
    (20, &["trailer", "other_vehicle", "other-vehicle"]),
    (30, &["pedestrian", "person", "person_sitting"]),
    (31, &["cyclist", "bicyclist", "rider"]),
    (32, &["motorcyclist"]),
    (UNKNOWN, &["misc", "dontcare"]),
];

enum Region {
    /// An upright box, in the lidar's frame or in the camera's frame rotated so that z is up.
    /// `size` is the length, width and height.
    Box { centre: Vector3<f64>, size: Vector3<f64>, heading: f64 },
    /// A `DontCare` region, whose objects have no boxes: its left, top, right and bottom edges in
    /// KITTI's image.
    Window([f64; 4]),
}

/// The calibration of KITTI's left camera. KITTI's boxes are in this camera's frame, and only
/// objects that it sees have boxes.
struct Camera {
    from_lidar: Matrix3x4<f64>,
    projection: Matrix3x4<f64>,
}

impl Camera {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let text = read_text(path).map_err(|why| anyhow!("KITTI's boxes need {name}: {why}"))?;
        let row = |key: &str, count: usize| {
            let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
            line.and_then(|line| numbers(line.split_whitespace()))
                .filter(|numbers| numbers.len() == count)
                .with_context(|| format!("{name} must hold P2, R0_rect and Tr_velo_to_cam"))
        };
        let to_camera = Matrix3x4::from_row_slice(&row("Tr_velo_to_cam", 12)?);
        Ok(Self {
            from_lidar: Matrix3::from_row_slice(&row("R0_rect", 9)?) * to_camera,
            projection: Matrix3x4::from_row_slice(&row("P2", 12)?),
        })
    }

    /// Whether `point`, in the camera's frame, projects into the given rectangle of the image.
    fn sees(&self, point: &Vector3<f64>, [left, top, right, bottom]: [f64; 4]) -> bool {
        let pixel = self.projection * point.push(1.0);
        let [u, v] = [pixel.x / pixel.z, pixel.y / pixel.z];
        pixel.z > 0.0 && (left..=right).contains(&u) && (top..=bottom).contains(&v)
    }
}

/// Converts from a camera's axes (right, down, forward) to right, forward, up.
fn with_z_up(point: Vector3<f64>) -> Vector3<f64> {
    Vector3::new(point.x, point.z, -point.y)
}

fn numbers<'a>(words: impl Iterator<Item = &'a str>) -> Option<Vec<f64>> {
    words.map(|word| word.parse().ok().filter(|number: &f64| number.is_finite())).collect()
}

fn is_kitti(line: &str) -> bool {
    line.split_whitespace().count() >= 15
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    OpenPcDet,
    Kitti,
    /// KITTI's columns, but with the box's centre in the lidar's frame. Labelling tools write this
    /// when there is no camera.
    KittiWithoutCamera,
}

impl Form {
    fn of(folder: &Path, text: &str) -> Self {
        let has_picture_box = |line: &str| {
            let corners = numbers(line.split_whitespace().skip(4).take(4));
            corners.is_none_or(|corners| corners.iter().any(|&pixel| pixel > 0.0))
        };
        if !folder.ends_with("label_2") && !text.lines().any(is_kitti) {
            Self::OpenPcDet
        } else if folder.with_file_name("calib").is_dir() || text.lines().any(has_picture_box) {
            Self::Kitti
        } else {
            Self::KittiWithoutCamera
        }
    }
}

fn parse(line: &str, form: Form) -> Result<(u32, Region)> {
    let mut words = line.split_whitespace();
    let name = if form == Form::OpenPcDet { words.next_back() } else { words.next() };
    let name = name.unwrap_or_default();
    let region = match (form, &numbers(words).unwrap_or_default()[..]) {
        (Form::OpenPcDet, &[x, y, z, length, width, height, heading])
        | (
            Form::KittiWithoutCamera,
            &[_, _, _, _, _, _, _, height, width, length, x, y, z, heading, ..],
        ) => {
            Region::Box { centre: [x, y, z].into(), size: [length, width, height].into(), heading }
        }
        (Form::Kitti, &[_, _, _, left, top, right, bottom, _, _, _, _, _, _, _, ..])
            if name.eq_ignore_ascii_case("dontcare") =>
        {
            Region::Window([left, top, right, bottom])
        }
        (Form::Kitti, &[_, _, _, _, _, _, _, height, width, length, x, y, z, turn, ..]) => {
            let centre = with_z_up(Vector3::new(x, y - height / 2.0, z));
            Region::Box { centre, size: [length, width, height].into(), heading: -turn }
        }
        _ => bail!(
            "expected `x y z length width height heading name` on each line, or KITTI's 15 columns"
        ),
    };
    if matches!(region, Region::Box { size, .. } if size.min() < 0.0) {
        bail!("the box has a negative size; check the order of the columns");
    }
    let known = || IDS.iter().flat_map(|(_, names)| *names).copied().collect::<Vec<_>>().join(", ");
    let class = IDS.iter().find(|(_, names)| names.contains(&name.to_lowercase().as_str()));
    let (id, _) =
        class.with_context(|| format!("no class is called {name:?}; use one of {}", known()))?;
    Ok((*id, region))
}

/// Labels each point by the boxes in the file at `path`. The labels are encoded as in a `.label`
/// file, with the number of the box as the instance id.
pub fn label_points(path: &Path, cloud: &Cloud) -> Result<Vec<u32>> {
    let text = read_text(path)?;
    let folder = path.parent().unwrap_or(path);
    let form = Form::of(folder, &text);
    let calibration = folder.with_file_name("calib").join(path.file_name().unwrap_or_default());
    let camera = (form == Form::Kitti).then(|| Camera::read(&calibration)).transpose()?;
    let in_camera =
        |point: Vector3<f64>| camera.as_ref().map_or(point, |it| it.from_lidar * point.push(1.0));
    let points: Vec<_> = cloud.positions().map(|at| in_camera(Vector3::from(at).cast())).collect();
    let sees = |point, window| camera.as_ref().is_none_or(|camera| camera.sees(point, window));

    let outside = |point| if sees(point, KITTI_IMAGE) { NO_BOXED_OBJECT } else { UNKNOWN };
    let mut labels: Vec<_> = points.iter().map(outside).collect();
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    for ((line, number), instance) in lines.zip(1u32..) {
        let (id, region) = parse(line, form).map_err(|why| anyhow!("line {number}: {why}"))?;
        let heading = if let Region::Box { heading, .. } = region { heading } else { 0.0 };
        let to_box_axes = Rotation3::from_euler_angles(0.0, 0.0, -heading);
        for (point, label) in points.iter().zip(&mut labels) {
            let (is_near, is_inside) = match region {
                Region::Window(window) => (sees(point, window), false),
                Region::Box { centre, size, .. } => {
                    let upright = if form == Form::Kitti { with_z_up(*point) } else { *point };
                    let local = to_box_axes * (upright - centre);
                    let beyond = (local.abs() - size / 2.0).max();
                    (
                        beyond <= OUTER_MARGIN_M,
                        beyond <= 0.0 && local.z > BOTTOM_MARGIN_M - size.z / 2.0,
                    )
                }
            };
            if is_inside && id != UNKNOWN {
                *label = id | instance << 16;
            } else if is_near && *label == NO_BOXED_OBJECT {
                *label = UNKNOWN;
            }
        }
    }
    Ok(labels)
}
