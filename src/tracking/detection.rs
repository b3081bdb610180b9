//! Detects the objects in one frame. They are the clusters of the movable classes, and the clusters
//! of other obstacles that are new to the map.

use rayon::prelude::*;

use super::{
    boxes::{Footprint, Span, Xy, heading},
    clusters::{Cluster, Linkage},
    people::split_companions,
};
use crate::{
    cloud::UNLABELLED,
    frame::Points,
    map::{LYING_HEIGHT_M, Presence, SensorModel, Terrain, Verdict},
    model::Class,
    network::{Category, Probabilities},
};

/// The most clusters that are kept of each kind: vehicles, people, and objects with no class. The
/// time for association grows with the square of the number.
pub const MAX_OBJECTS: usize = 4096;
/// The fewest points that make a detection. A vehicle needs twice as many.
const MIN_POINTS: usize = 5;
/// People stand close together, so the gap that separates their clusters is small.
const HUMANS: Linkage = Linkage { gap_m: 0.2, radial_share: 0.0 };
/// Two parked cars are farther apart than this.
const VEHICLES: Linkage = Linkage { gap_m: 0.38, radial_share: 0.0 };
/// The gap is wider along the rays, so that the long side of a vehicle stays in one cluster even if
/// the network does not recognise it.
const UNCLASSED: Linkage = Linkage { gap_m: 0.4, radial_share: 0.08 };
/// Objects with no class are detected within this range. Farther out, the map knows too little of
/// the scenery to tell what is new.
const UNCLASSED_REACH_M: f32 = 25.0;
/// Clusters of a vehicle class can be one car if together they fit in this length and width.
pub const MAX_CAR_LENGTH_M: f32 = 5.2;
pub const MAX_CAR_WIDTH_M: f32 = 2.15;
/// The widest gap between the parts of one car. It is about the size of a windscreen, which gives
/// no returns.
const MAX_GAP_IN_A_CAR_M: f32 = 1.5;
/// A cluster that is taller or longer than this is not a person on foot.
const MAX_PERSON_SIZE_M: f32 = 2.4;

/// One object, as this frame alone shows it, in the vehicle's frame.
#[derive(Debug, Clone)]
pub struct Detection {
    pub cluster: Cluster,
    /// This is `UNLABELLED` if the object is of no movable class.
    pub class: u8,
    /// This is `Static` if the object is of no movable class.
    pub category: Category,
    pub is_on_foot: bool,
    /// The probability that the object is of a movable class, as the mean over its points.
    pub score: f32,
    pub footprint: Footprint,
    pub heights: Span,
    pub centroid: Xy,
}

#[derive(Clone, Copy)]
pub struct Detector<'a> {
    pub points: &'a Points,
    pub probabilities: &'a [Probabilities],
    pub terrain: &'a Terrain,
    pub classes: &'a [Class],
}

impl Detector<'_> {
    /// Detects the objects of the movable classes. Also returns whether there were more than
    /// `MAX_OBJECTS` of one kind. The smallest clusters are then left out.
    pub fn classed(&self) -> (Vec<Detection>, bool) {
        let (mut vehicles, mut humans) = rayon::join(
            || self.clusters_of(Category::Vehicle, &VEHICLES),
            || self.clusters_of(Category::Human, &HUMANS),
        );
        let mut is_cut = false;
        for clusters in [&mut vehicles, &mut humans] {
            is_cut |= clusters.get(MAX_OBJECTS).is_some_and(|next| next.rows.len() >= MIN_POINTS);
            clusters.truncate(MAX_OBJECTS);
        }
        let mut clusters = Vec::new();
        for cluster in humans {
            if self.is_on_foot(self.likeliest_class(&cluster.rows)) {
                split_companions(cluster, &self.points.rows, &mut clusters);
            } else {
                clusters.push(cluster);
            }
        }
        clusters.retain(|cluster| cluster.rows.len() >= MIN_POINTS);
        let cars = join_parts_of_cars(vehicles).into_iter();
        clusters.extend(cars.filter(|cluster| cluster.rows.len() >= 2 * MIN_POINTS));
        let detections = clusters.into_par_iter().map(|cluster| self.describe(cluster));
        (detections.filter(|it| it.class != UNLABELLED).collect(), is_cut)
    }

    /// Clusters the obstacle points that are not in one of the `classed` detections, and are not a
    /// settled part of the scenery.
    pub fn new_obstacles(&self, classed: &[Detection]) -> Vec<Cluster> {
        let mut is_taken = vec![false; self.points.rows.len()];
        for &row in classed.iter().flat_map(|it| &it.cluster.rows) {
            is_taken[row as usize] = true;
        }
        let live = self.points.sweeps.iter().filter(|sweep| !sweep.is_stale);
        let rows = live.flat_map(|sweep| sweep.rows.clone()).filter(|&row| {
            let point = &self.points.rows[row];
            matches!(self.terrain.verdicts[row], Verdict::Obstacle | Verdict::Sparse)
                && self.terrain.presences[row] != Presence::Settled
                && !is_taken[row]
                && point.x * point.x + point.y * point.y < UNCLASSED_REACH_M.powi(2)
        });
        UNCLASSED.connect(&self.points.rows, rows, self.sensor().ray_spacing_rad)
    }

    /// Makes a detection with no class from each cluster that is solid, unlike a flurry of snow.
    /// Also returns whether there were more than `MAX_OBJECTS`.
    pub fn unclassed(&self, mut clusters: Vec<Cluster>) -> (Vec<Detection>, bool) {
        clusters.retain(|cluster| {
            let is_solid = |&&row: &&u32| self.terrain.verdicts[row as usize] == Verdict::Obstacle;
            cluster.rows.iter().filter(is_solid).count() >= MIN_POINTS.max(cluster.rows.len() / 2)
        });
        let is_cut = clusters.len() > MAX_OBJECTS;
        clusters.truncate(MAX_OBJECTS);
        let detections = clusters.into_par_iter().map(|cluster| self.describe(cluster));
        (detections.map(Detection::without_class).collect(), is_cut)
    }

    /// Makes a detection from a cluster. It gets a class if most of its points are of movable
    /// classes, and if its size suits that class.
    pub fn describe(&self, cluster: Cluster) -> Detection {
        let of_row = |&row: &u32| self.probabilities[row as usize];
        let count = cluster.rows.len() as f32;
        let movable: Vec<u32> =
            cluster.rows.iter().copied().filter(|row| of_row(row).is_movable()).collect();
        let class = self.likeliest_class(&movable);
        let category = movable.iter().map(of_row).find(|it| it.class == class);
        let shares = cluster.rows.iter().map(of_row).map(|it| it.vehicle.saturating_add(it.human));
        let positions = cluster.rows.iter().map(|&row| self.points.rows[row as usize].position());
        let places = positions.clone().map(|[x, y, _]| [x, y]);
        let detection = Detection {
            class,
            category: category.map_or(Category::Static, Probabilities::category),
            is_on_foot: self.is_on_foot(class),
            score: shares.map(f32::from).sum::<f32>() / f32::from(u8::MAX) / count,
            footprint: Footprint::around(places.clone(), heading(cluster.outline())),
            heights: Span::of(positions.map(|[_, _, z]| z)),
            centroid: [0, 1].map(|axis| places.clone().map(|at| at[axis]).sum::<f32>() / count),
            cluster: Cluster::default(),
        };
        let has_class =
            2 * movable.len() > cluster.rows.len() && detection.suits_its_class(&self.sensor());
        let detection = Detection { cluster, ..detection };
        if has_class { detection } else { detection.without_class() }
    }

    fn sensor(&self) -> SensorModel {
        self.terrain.coarsest_sensor()
    }

    fn clusters_of(&self, category: Category, linkage: &Linkage) -> Vec<Cluster> {
        let rows = (0..self.probabilities.len()).filter(|&row| {
            let probabilities = self.probabilities[row];
            probabilities.is_movable() && probabilities.category() == category
        });
        linkage.connect(&self.points.rows, rows, self.sensor().ray_spacing_rad)
    }

    fn is_on_foot(&self, class: u8) -> bool {
        self.classes.get(usize::from(class)).is_some_and(Class::is_on_foot)
    }

    fn likeliest_class(&self, rows: &[u32]) -> u8 {
        let mut votes = [0u32; 256];
        for &row in rows {
            votes[usize::from(self.probabilities[row as usize].class)] += 1;
        }
        (0..=UNLABELLED).max_by_key(|&class| votes[usize::from(class)]).unwrap_or(UNLABELLED)
    }
}

impl Detection {
    fn without_class(self) -> Self {
        Self { class: UNLABELLED, category: Category::Static, is_on_foot: false, ..self }
    }

    fn suits_its_class(&self, sensor: &SensorModel) -> bool {
        let range = self.centroid[0].hypot(self.centroid[1]);
        // The object may reach almost to the next ring, which missed it.
        // A flatter cluster cannot even be a lying person, or a head above a wall.
        let is_high_enough = self.heights.length() + sensor.ring_gap_at(range) >= LYING_HEIGHT_M;
        let size = self.heights.length().max(self.footprint.length());
        is_high_enough && (!self.is_on_foot || size <= MAX_PERSON_SIZE_M)
    }
}

/// Joins the clusters of each car. Glass and grazing rays break a car into its bonnet, roof and
/// sides. `parts` must have the largest cluster first.
fn join_parts_of_cars(parts: Vec<Cluster>) -> Vec<Cluster> {
    let mut cars: Vec<(Cluster, Footprint)> = Vec::new();
    for part in parts {
        let gaps = cars
            .iter()
            .enumerate()
            .filter_map(|(index, (_, car))| gap_within_a_car(car, &part).map(|gap| (gap, index)));
        match gaps.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, index)) => {
                let (car, footprint) = &mut cars[index];
                car.append(part);
                *footprint = Footprint::around(car.outline(), footprint.yaw);
            }
            None => {
                let footprint = part.footprint();
                cars.push((part, footprint));
            }
        }
    }
    cars.into_iter().map(|(car, _)| car).collect()
}

/// The distance between a car and a part, or `None` if they cannot be the same vehicle.
fn gap_within_a_car(car: &Footprint, part: &Cluster) -> Option<f32> {
    if !car.widened(MAX_CAR_LENGTH_M).holds(part.pillars[0].place) {
        return None;
    }
    let spans = car.axes.map(|axis| Span::along(part.outline(), axis));
    let gap = car.spans[0].gap_to(spans[0]).hypot(car.spans[1].gap_to(spans[1]));
    let both = Footprint { spans: [0, 1].map(|axis| car.spans[axis].joined(spans[axis])), ..*car };
    let fits = both.length() < MAX_CAR_LENGTH_M && both.width() < MAX_CAR_WIDTH_M;
    (gap == 0.0 || (fits && gap < MAX_GAP_IN_A_CAR_M)).then_some(gap)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracking::testing::row_of_posts;

    #[test]
    fn a_lying_person_suits_the_class_but_a_sliver_and_a_fence_do_not() {
        let sensor = SensorModel { ring_spacing_rad: 0.007, ray_spacing_rad: 0.003 };
        let suits = |length: f32, high: f32| {
            let (posts, heights) =
                (row_of_posts([8.0, 0.0], [8.0, length]), Span { low: 0.0, high });
            Detection { is_on_foot: true, heights, ..posts }.suits_its_class(&sensor)
        };
        assert_eq!([suits(0.5, 0.1), suits(4.0, 1.5)], [false, false]);
        assert_eq!([suits(0.5, 1.7), suits(1.8, 0.25)], [true, true]);
    }

    #[test]
    fn a_bonnet_joins_its_car_and_the_next_car_does_not() {
        let part = |from, to| row_of_posts([from, 3.0], [to, 3.0]).cluster;
        let cars = join_parts_of_cars(vec![part(5.0, 7.5), part(8.5, 9.3), part(10.3, 14.0)]);
        assert_eq!(Vec::from_iter(cars.iter().map(|car| car.rows.len())), [24, 12]);
    }
}
