//! Draws a top-down view of a labelled cloud, with a legend, a scale bar and the cost grid if there
//! is one.

mod canvas;
mod shot;

use embedded_graphics::{
    prelude::Point,
    primitives::{Line, Rectangle, Triangle},
};
use nalgebra::Vector3;

pub use self::{
    canvas::Canvas,
    shot::{Comparison, Shot},
};
use crate::{
    frame::Pose,
    model::Class,
    pipeline::{CostGrid, Object, Results},
};

const MAP_SIDE: i32 = 1100;
const LEGEND_WIDTH: i32 = 300;
const LINE_HEIGHT: i32 = 28;
const MARGIN: i32 = 20;
/// The background is grey, because the usual palette has nearly black and nearly white colours.
const BACKGROUND: [u8; 3] = [104, 108, 114];
const PANEL: [u8; 3] = [36, 38, 42];
const LETHAL: [u8; 3] = [215, 25, 35];
const INK: [u8; 3] = [240; 3];
/// The fraction of the points that the view must include. Including the farthest ones would make
/// everything else too small.
const SHARE_IN_VIEW: f64 = 0.97;
const SCALE_STEP_M: f32 = 5.0;

/// The colour of each point's class, or `None` for a point with no label.
pub fn class_colors(labels: &[u8], classes: &[Class]) -> impl Iterator<Item = Option<[u8; 3]>> {
    labels.iter().map(|&label| Some(classes.get(usize::from(label))?.color))
}

/// The points of one frame, in the vehicle's frame. In each picture the vehicle faces up.
pub struct View {
    /// The distance in metres from the vehicle to a picture's edge, or `None` if there are no
    /// points.
    pub half_side: Option<f32>,
    /// The points of all the frame's scans, in order. A point that the network did not see is
    /// `None`.
    positions: Vec<Option<[f32; 3]>>,
    outlines: Vec<Outline>,
    /// The cost grid, and the vehicle's pose in the grid's frame.
    grid: Option<(CostGrid, Pose)>,
}

/// An object's bounding box, seen from above.
struct Outline {
    class: u8,
    corners: [[f32; 2]; 4],
    /// A line from the object's centre to its predicted position one second later.
    motion: [[f32; 2]; 2],
    /// The object's id and speed, if it is moving.
    caption: Option<String>,
}

impl Outline {
    fn of(object: &Object, to_vehicle: &Pose) -> Self {
        let place = |[dx, dy]: [f32; 2]| {
            let at = nalgebra::Point3::from(object.centre) + Vector3::new(dx, dy, 0.0).cast();
            (to_vehicle * at).xy().cast::<f32>().into()
        };
        let (sin, cos) = object.yaw.sin_cos();
        let corner = |[along, across]: [f32; 2]| {
            // Add a margin, so that a person's box does not hide their points.
            let x = along * (object.size[0] + 0.4);
            let y = across * (object.size[1] + 0.4);
            place([cos * x - sin * y, sin * x + cos * y])
        };
        let corners = [[0.5, 0.5], [0.5, -0.5], [-0.5, -0.5], [-0.5, 0.5]].map(corner);
        let speed = object.velocity[0].hypot(object.velocity[1]);
        let caption = object.is_moving.then(|| format!("#{} {speed:.1} m/s", object.id));
        let motion = [[0.0; 2], object.velocity].map(place);
        Self { class: object.class, corners, motion, caption }
    }
}

impl View {
    /// Builds the view of a frame. The colours or labels that are later passed to draw it need one
    /// value for each point of each scan, in order.
    pub fn of(results: &Results) -> Self {
        let positions = results.scans.iter().flat_map(|scan| {
            scan.positions()
                .zip(&scan.labels.probabilities)
                .map(|(at, &probability)| (probability > 0.0).then_some(at))
        });
        let to_vehicle = results.pose.unwrap_or_default().inverse();
        let outlines = results.objects.iter().map(|object| Outline::of(object, &to_vehicle));
        let grid = results.grid.clone().map(|grid| (grid, to_vehicle.inverse()));
        let positions = Vec::from_iter(positions);
        let distances = positions.iter().flatten().map(|[x, y, _]| x.abs().max(y.abs()));
        Self {
            half_side: half_side(distances.collect()),
            positions,
            outlines: outlines.collect(),
            grid,
        }
    }

    /// Draws the points that have a colour, and returns a PNG file.
    pub fn picture(
        &self,
        colors: impl Iterator<Item = Option<[u8; 3]>>,
    ) -> Result<Vec<u8>, png::EncodingError> {
        self.draw(colors, &[], 0).png()
    }

    /// Draws the labelled points, the objects and any cost grid. The lines of `caption` go above
    /// the legend.
    pub fn picture_of_classes(
        &self,
        labels: &[u8],
        classes: &[Class],
        caption: &[String],
    ) -> Canvas {
        let colors = class_colors(labels, classes);
        let grid_width = if self.grid.is_some() { MAP_SIDE } else { 0 };
        let mut canvas = self.draw(colors, classes, LEGEND_WIDTH + grid_width);
        draw_legend(&mut canvas, labels, classes, caption);
        if let Some((grid, vehicle)) = &self.grid {
            draw_grid(&mut canvas, grid, vehicle);
        }
        canvas
    }

    fn draw(
        &self,
        colors: impl Iterator<Item = Option<[u8; 3]>>,
        classes: &[Class],
        margin: i32,
    ) -> Canvas {
        let half_side = self.half_side.unwrap_or(SCALE_STEP_M);
        let pixels_per_metre = MAP_SIDE as f32 / 2.0 / half_side;
        let mut points: Vec<_> =
            self.positions.iter().zip(colors).filter_map(|(at, color)| at.zip(color)).collect();
        points.sort_by(|(a, _), (b, _)| a[2].total_cmp(&b[2]));

        let mut canvas = Canvas::new(MAP_SIDE + margin, MAP_SIDE, BACKGROUND);
        let centre = Point::new_equal(MAP_SIDE / 2);
        let pixels = |metres: f32| (metres * pixels_per_metre).round() as i32;
        for ([x, y, _], color) in points {
            canvas.fill(
                Rectangle::new(centre - Point::new(pixels(y), pixels(x)), (2, 2).into()),
                color,
            );
        }
        let pixel = |[x, y]: [f32; 2]| centre - Point::new(pixels(y), pixels(x));
        let is_in_view = |outline: &&Outline| {
            outline.corners.as_flattened().iter().all(|metres| metres.abs() < 2.0 * half_side)
        };
        for Outline { class, corners, motion, caption } in
            self.outlines.iter().filter(is_in_view).filter(|_| !classes.is_empty())
        {
            let color = classes.get(usize::from(*class)).map_or(INK, |class| class.color);
            let sides = (0..4).map(|side| [corners[side], corners[(side + 1) % 4]]);
            for [from, to] in sides.chain([*motion].into_iter().filter(|[from, to]| from != to)) {
                canvas.stroke(Line::new(pixel(from), pixel(to)), color);
            }
            if let Some(text) = caption {
                let right = corners.iter().map(|&corner| pixel(corner).x).max().unwrap_or(0);
                canvas.write(text, Point::new(right + 6, pixel(motion[0]).y - 10), INK);
            }
        }
        draw_robot(&mut canvas, centre, INK);
        draw_scale(&mut canvas, half_side / 5.0, pixels_per_metre);
        canvas
    }
}

fn half_side(mut distances: Vec<f32>) -> Option<f32> {
    distances.sort_unstable_by(f32::total_cmp);
    let distance = distances.get((distances.len() as f64 * SHARE_IN_VIEW) as usize)?;
    Some((distance / SCALE_STEP_M).ceil().max(1.0) * SCALE_STEP_M)
}

fn draw_robot(canvas: &mut Canvas, centre: Point, color: [u8; 3]) {
    let [tip, left, right] = [(0, -9), (-6, 7), (6, 7)].map(|corner| centre + Point::from(corner));
    canvas.fill(Triangle::new(tip, left, right), color);
}

fn draw_scale(canvas: &mut Canvas, metres: f32, pixels_per_metre: f32) {
    let start = Point::new(MARGIN, MAP_SIDE - MARGIN);
    canvas.stroke(Line::new(start, start + Point::new((metres * pixels_per_metre) as i32, 0)), INK);
    canvas.write(&format!("{metres} m"), start - Point::new(0, LINE_HEIGHT), INK);
}

/// Draws the cost grid to the right of the legend, with the vehicle facing up.
fn draw_grid(canvas: &mut Canvas, grid: &CostGrid, vehicle: &Pose) {
    let corner = Point::new(MAP_SIDE + LEGEND_WIDTH, 0);
    let width = grid.side as f64 * grid.resolution;
    for (column, row) in
        (0..MAP_SIDE).flat_map(|column| (0..MAP_SIDE).map(move |row| (column, row)))
    {
        let [x, y] =
            [row, column].map(|pixel| (0.5 - f64::from(pixel) / f64::from(MAP_SIDE)) * width);
        let color = match grid.cost_at((vehicle * nalgebra::Point3::new(x, y, 0.0)).xy().into()) {
            100 => LETHAL,
            cost @ 0.. => [250, 250 - cost as u8, 250 - 2 * cost as u8],
            _ => BACKGROUND,
        };
        canvas.fill(Rectangle::new(corner + Point::new(column, row), (1, 1).into()), color);
    }
    draw_robot(canvas, corner + Point::new_equal(MAP_SIDE / 2), PANEL);
    let caption =
        format!("cost grid, {width:.0} m wide: red is lethal, white is free, grey is unknown");
    let strip = (MAP_SIDE as u32, (MARGIN + LINE_HEIGHT) as u32);
    canvas.fill(Rectangle::new(corner, strip.into()), PANEL);
    canvas.write(&caption, corner + Point::new_equal(MARGIN), INK);
}

/// Draws the caption, and lists the classes that are present, the most frequent first.
fn draw_legend(canvas: &mut Canvas, labels: &[u8], classes: &[Class], caption: &[String]) {
    let mut counts = [0; 256];
    labels.iter().for_each(|&class| counts[usize::from(class)] += 1);
    let mut present: Vec<_> =
        counts.into_iter().zip(classes).filter(|(count, _)| *count > 0).collect();
    present.sort_by_key(|(count, _)| -count);
    let labelled: i32 = present.iter().map(|(count, _)| count).sum();

    canvas.fill(
        Rectangle::new(Point::new(MAP_SIDE, 0), (LEGEND_WIDTH as u32, MAP_SIDE as u32).into()),
        PANEL,
    );
    let line = |index: i32| Point::new(MAP_SIDE + MARGIN, MARGIN + index * LINE_HEIGHT);
    let count = format!("{labelled} labelled points");
    for (index, text) in (0..).zip(caption.iter().chain([&count])) {
        canvas.write(&format!("{text:.26}"), line(index), INK);
    }
    for (index, (count, class)) in (caption.len() as i32 + 2..).zip(present) {
        canvas.fill(Rectangle::new(line(index), (20, 20).into()), class.color);
        let share = 100.0 * f64::from(count) / f64::from(labelled);
        canvas.write(
            &format!("{:<16.16} {share:5.1}%", class.name),
            line(index) + Point::new(30, 0),
            INK,
        );
    }
}
