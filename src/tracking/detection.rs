//! The objects of one frame: clusters of the movable classes, and whatever else is seen to move.

use rayon::prelude::*;

use super::{
    boxes::{Xy, axes, dot, ends, ends_along, heading},
    clusters::{Cluster, Rules, connect},
    movers::Mover,
};
use crate::{
    cloud::UNLABELLED,
    frame::Points,
    model::Class,
    network::{Category, Probabilities},
};

/// Of each category. Association takes the square of this in time.
pub const MAX_OBJECTS: usize = 4096;
/// Parts of a vehicle that fit in this length and width together are one car.
const MAX_CAR_SIZE: [f32; 2] = [5.2, 2.15];
const MAX_GAP_IN_A_CAR: f32 = 1.5;
/// Above the hips one person is narrower than this, from any side.
const MAX_PERSON_WIDTH: f32 = 0.8;
const VEHICLES: Rules = Rules { cell: 0.2, gap: 0.35, radial_gap: 0.0 };
const HUMANS: Rules = Rules { cell: 0.1, gap: 0.2, radial_gap: 0.0 };
const MIN_VEHICLE_POINTS: usize = 10;
const MIN_HUMAN_POINTS: usize = 5;

/// One object, as this frame alone shows it.
pub struct Detection {
    pub category: Category,
    /// `UNLABELLED` for what moves and is of no movable class.
    pub class: u8,
    /// The probability that it is a movable thing.
    pub score: f32,
    pub centre: [f32; 3],
    pub size: [f32; 3],
    pub yaw: f32,
    /// Its points.
    pub rows: Vec<u32>,
    pub centroid: Xy,
    pub outline: Vec<Xy>,
    /// In the map's frame, if it is seen to move.
    pub velocity: Option<Xy>,
}

#[derive(Clone, Copy)]
pub struct Detector<'a> {
    pub points: &'a Points,
    pub probabilities: &'a [Probabilities],
    pub classes: &'a [Class],
}

impl Detector<'_> {
    /// Also returns whether there were more than `MAX_OBJECTS`, of which the smallest are left out.
    pub fn detect(&self) -> (Vec<Detection>, bool) {
        let mut is_cut = false;
        let mut clusters = |category, rules| {
            let rows = self
                .probabilities
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_movable() && it.category() == category);
            let mut clusters = connect(self.points, rows.map(|(row, _)| row), rules);
            is_cut |=
                clusters.get(MAX_OBJECTS).is_some_and(|next| next.rows.len() >= MIN_HUMAN_POINTS);
            clusters.truncate(MAX_OBJECTS);
            clusters
        };
        let (vehicles, mut people) =
            (join_parts_of_cars(clusters(Category::Vehicle, &VEHICLES)), Vec::new());
        for cluster in clusters(Category::Human, &HUMANS) {
            match self.is_on_foot(self.likeliest_class(&cluster.rows)) {
                true => self.split_companions(cluster, &mut people),
                false => people.push(cluster),
            }
        }
        let mut detections = Vec::new();
        for (clusters, category, least) in [
            (people, Category::Human, MIN_HUMAN_POINTS),
            (vehicles, Category::Vehicle, MIN_VEHICLE_POINTS),
        ] {
            let large = clusters.into_par_iter().filter(|cluster| cluster.rows.len() >= least);
            detections.par_extend(large.map(|cluster| self.describe(cluster, category)));
        }
        (detections, is_cut)
    }

    pub fn add_movers(&self, movers: Vec<Mover>, detections: &mut Vec<Detection>) {
        let mut is_movers = vec![false; if movers.is_empty() { 0 } else { self.points.rows.len() }];
        let movers =
            movers.into_iter().filter_map(|mover| self.gather(mover, detections, &mut is_movers));
        let movers = Vec::from_iter(movers);
        detections.par_extend(movers.into_par_iter().map(|mover| self.describe_mover(mover)));
    }

    /// It takes the place of the parts that the network found of it, unless those are several people.
    fn gather(
        &self,
        mover: Mover,
        detections: &mut Vec<Detection>,
        is_its: &mut [bool],
    ) -> Option<Mover> {
        let Mover { mut cluster, velocity, footprint } = mover;
        cluster.rows.iter().for_each(|&row| is_its[row as usize] = true);
        let is_part = |it: &mut Detection| {
            let shared = || it.rows.iter().filter(|&&row| is_its[row as usize]).count();
            footprint.is_some_and(|footprint| footprint.holds(it.centroid))
                || 2 * shared() > it.rows.len().min(cluster.rows.len())
        };
        let mut parts: Vec<_> = detections.extract_if(.., is_part).collect();
        let is_person = |it: &&Detection| {
            self.is_on_foot(it.class) && it.size[2] > 0.8 && 5 * it.rows.len() > cluster.rows.len()
        };
        let is_group = parts.iter().filter(is_person).count() > 1;
        let own = cluster.rows.clone();
        for part in parts.iter().filter(|_| !is_group) {
            cluster.rows.extend(part.rows.iter().filter(|&&row| !is_its[row as usize]));
            cluster.outline.extend(&part.outline);
        }
        own.iter().for_each(|&row| is_its[row as usize] = false);
        if is_group {
            detections.append(&mut parts);
        }
        (!is_group).then_some(Mover { cluster, velocity, footprint })
    }

    fn describe_mover(&self, Mover { cluster, velocity, footprint }: Mover) -> Detection {
        let of_row = |&row: &u32| self.probabilities[row as usize];
        let movable: Vec<_> =
            cluster.rows.iter().copied().filter(|row| of_row(row).is_movable()).collect();
        let humans = movable.iter().filter(|row| of_row(row).category() == Category::Human).count();
        let class = if 2 * movable.len() > cluster.rows.len() {
            self.likeliest_class(&movable)
        } else {
            UNLABELLED
        };
        let is_vehicle =
            if class == UNLABELLED { footprint.is_some() } else { 2 * humans < movable.len() };
        let detection =
            self.describe(cluster, if is_vehicle { Category::Vehicle } else { Category::Human });
        Detection { class, score: 1.0, velocity: Some(velocity), ..detection }
    }

    fn position(&self, row: u32) -> [f32; 3] {
        self.points.rows[row as usize].position()
    }

    fn xy(&self, row: u32) -> Xy {
        [self.position(row)[0], self.position(row)[1]]
    }

    fn is_on_foot(&self, class: u8) -> bool {
        self.classes.get(usize::from(class)).is_some_and(Class::is_on_foot)
    }

    fn likeliest_class(&self, rows: &[u32]) -> u8 {
        let mut votes = [0u32; 256];
        rows.iter()
            .for_each(|&row| votes[usize::from(self.probabilities[row as usize].class)] += 1);
        (0..=u8::MAX).max_by_key(|&class| votes[usize::from(class)]).unwrap_or_default()
    }

    /// People who walk side by side touch at the arms, but their heads and chests are apart.
    fn split_companions(&self, cluster: Cluster, people: &mut Vec<Cluster>) {
        let Some((axis, cut)) = self.gap_between_chests(&cluster.rows) else {
            return people.push(cluster);
        };
        for side in [true, false] {
            let is_on_side = |place: Xy| (dot(place, axis) < cut) == side;
            let rows =
                cluster.rows.iter().copied().filter(|&row| is_on_side(self.xy(row))).collect();
            let outline =
                cluster.outline.iter().copied().filter(|&place| is_on_side(place)).collect();
            self.split_companions(Cluster { rows, outline, spans: Vec::new() }, people);
        }
    }

    /// The axis along which a group of standing people is widest, and where on it they are sparsest.
    fn gap_between_chests(&self, rows: &[u32]) -> Option<(Xy, f32)> {
        let [bottom, top] = ends(rows.iter().map(|&row| self.position(row)[2]));
        let chests = rows.iter().filter(|&&row| self.position(row)[2] > top - 0.7);
        let chests: Vec<_> = chests.map(|&row| self.xy(row)).collect();
        if top - bottom < 0.9 || chests.len() < 2 * MIN_HUMAN_POINTS {
            return None;
        }
        let width = |axis: &Xy| ends_along(&chests, *axis)[1] - ends_along(&chests, *axis)[0];
        let directions = (0..6).flat_map(|step| axes(step as f32 * std::f32::consts::PI / 12.0));
        let axis = directions.max_by(|a, b| width(a).total_cmp(&width(b)))?;
        let mut places: Vec<_> = chests.iter().map(|&at| dot(at, axis)).collect();
        places.sort_unstable_by(f32::total_cmp);
        // An outstretched arm has few points.
        let [low, high] = [places[places.len() / 30], places[places.len() - 1 - places.len() / 30]];
        if high - low < MAX_PERSON_WIDTH {
            return None;
        }
        let count_to = |limit: f32| places.partition_point(|&place| place < limit);
        let crowding = |cut: f32| {
            [0.05, 0.15]
                .map(|half| count_to(cut + half) - count_to(cut - half))
                .iter()
                .sum::<usize>()
        };
        let cuts = (0..200)
            .map(|step| low + 0.27 + 0.03 * step as f32)
            .take_while(|&cut| cut < high - 0.25);
        Some((axis, cuts.min_by_key(|&cut| crowding(cut))?))
    }

    fn describe(&self, Cluster { rows, outline, .. }: Cluster, category: Category) -> Detection {
        let yaw = heading(&outline);
        let [along, across] = axes(yaw);
        let spans = [
            ends(rows.iter().map(|&row| dot(self.xy(row), along))),
            ends(rows.iter().map(|&row| dot(self.xy(row), across))),
            ends(rows.iter().map(|&row| self.position(row)[2])),
        ];
        let [ahead, aside, z] = spans.map(|[low, high]| (low + high) / 2.0);
        let share = |it: Probabilities| f32::from(it.vehicle.saturating_add(it.human)) / 255.0;
        Detection {
            category,
            class: self.likeliest_class(&rows),
            score: mean(&rows, |row| share(self.probabilities[row as usize])),
            centre: [ahead * along[0] + aside * across[0], ahead * along[1] + aside * across[1], z],
            size: spans.map(|[low, high]| (high - low).max(0.1)),
            yaw,
            centroid: [0, 1].map(|axis| mean(&rows, |row| self.xy(row)[axis])),
            rows,
            outline,
            velocity: None,
        }
    }
}

fn mean(rows: &[u32], of: impl Fn(u32) -> f32) -> f32 {
    rows.iter().map(|&row| of(row)).sum::<f32>() / rows.len() as f32
}

/// Glass and grazing rays break a car into its bonnet, roof and sides.
fn join_parts_of_cars(parts: Vec<Cluster>) -> Vec<Cluster> {
    let mut cars: Vec<(Cluster, [Xy; 2])> = Vec::new();
    for part in parts {
        let gap_to = |(car, axes): &(Cluster, [Xy; 2])| {
            let [x, y] = [0, 1].map(|axis| car.outline[0][axis] - part.outline[0][axis]);
            if x.hypot(y) > 1.2 * MAX_CAR_SIZE[0] {
                return None;
            }
            let [(length, gap_along), (width, gap_across)] = axes.map(|axis| {
                let [a, b] = [&car.outline, &part.outline].map(|outline| ends_along(outline, axis));
                (a[1].max(b[1]) - a[0].min(b[0]), (a[0].max(b[0]) - a[1].min(b[1])).max(0.0))
            });
            let fits = length.max(width) < MAX_CAR_SIZE[0] && length.min(width) < MAX_CAR_SIZE[1];
            Some(gap_along.hypot(gap_across))
                .filter(|&gap| gap == 0.0 || (fits && gap < MAX_GAP_IN_A_CAR))
        };
        let gaps = cars.iter().enumerate().filter_map(|(index, car)| Some((gap_to(car)?, index)));
        match gaps.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, index)) => cars[index].0.append(part),
            None => {
                let axes = axes(heading(&part.outline));
                cars.push((part, axes));
            }
        }
    }
    cars.into_iter().map(|(car, _)| car).collect()
}
