//! Euclidean clustering: groups the movable points of one frame into objects.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::boxes::{Xy, axes, dot, ends, ends_along, heading};
use crate::{
    frame::Points,
    model::Class,
    network::{Category, Probabilities},
};

const MAX_OBJECTS: usize = 1024;
/// Parts of a vehicle that fit in this length and width together are one car.
const MAX_CAR_SIZE: [f32; 2] = [5.2, 2.15];
const MAX_GAP_IN_A_CAR: f32 = 1.5;
/// Above the hips one person is narrower than this, from any side.
const MAX_PERSON_WIDTH: f32 = 0.8;

/// How the points of one category join up.
struct Rules {
    category: Category,
    cell: f32,
    /// Cells this far apart are joined, and a little farther with range.
    gap: f32,
    min_points: usize,
}

const VEHICLES: Rules = Rules { category: Category::Vehicle, cell: 0.2, gap: 0.35, min_points: 10 };
const HUMANS: Rules = Rules { category: Category::Human, cell: 0.1, gap: 0.2, min_points: 5 };

#[derive(Clone, Copy)]
struct Member {
    position: [f32; 3],
    probabilities: Probabilities,
    row: u32,
}

impl Member {
    fn xy(&self) -> Xy {
        [self.position[0], self.position[1]]
    }
}

struct Cluster {
    members: Vec<Member>,
    /// One point of each cell.
    outline: Vec<Xy>,
}

/// One object, as this frame alone shows it.
pub struct Detection {
    pub category: Category,
    pub class: u8,
    /// The mean probability of its category.
    pub score: f32,
    pub centre: [f32; 3],
    pub size: [f32; 3],
    pub yaw: f32,
    /// Its points.
    pub rows: Vec<u32>,
    pub centroid: Xy,
    pub outline: Vec<Xy>,
}

pub fn detect(
    points: &Points,
    probabilities: &[Probabilities],
    classes: &[Class],
) -> Vec<Detection> {
    let movable = probabilities.iter().enumerate().filter(|(_, it)| it.is_movable());
    let (humans, vehicles) = movable
        .map(|(row, &probabilities)| Member {
            position: points.rows[row].position(),
            probabilities,
            row: row as u32,
        })
        .partition(|member| member.probabilities.category() == Category::Human);
    let vehicles = join_parts_of_cars(connect(vehicles, &VEHICLES));
    let mut people = Vec::new();
    for cluster in connect(humans, &HUMANS) {
        match classes
            .get(usize::from(likeliest_class(&cluster.members)))
            .is_some_and(Class::is_on_foot)
        {
            true => split_companions(cluster, &mut people),
            false => people.push(cluster),
        }
    }
    let mut detections = Vec::new();
    for (clusters, rules) in [(people, &HUMANS), (vehicles, &VEHICLES)] {
        let large =
            clusters.into_iter().filter(|cluster| cluster.members.len() >= rules.min_points);
        detections.extend(large.map(|cluster| describe(cluster, rules.category)));
    }
    detections
}

/// The connected components, the largest first.
fn connect(members: Vec<Member>, rules: &Rules) -> Vec<Cluster> {
    let mut index_of_cell = FxHashMap::default();
    let mut cells: Vec<([i32; 2], Vec<Member>)> = Vec::new();
    for member in members {
        let key = member.xy().map(|metres| (metres / rules.cell + 1e5) as i32);
        let index = *index_of_cell.entry(key).or_insert(cells.len());
        if index == cells.len() {
            cells.push((key, Vec::new()));
        }
        cells[index].1.push(member);
    }
    let mut clusters = Vec::new();
    for first in 0..cells.len() {
        let Some(seed) = index_of_cell.remove(&cells[first].0) else { continue };
        let mut cluster = Cluster { members: Vec::new(), outline: Vec::new() };
        let mut frontier = vec![seed];
        while let Some(index) = frontier.pop() {
            let ([x, y], members) = &mut cells[index];
            let at = members[0].xy();
            let reach = (rules.gap + 0.005 * at[0].hypot(at[1]).min(50.0)) / rules.cell;
            let steps = -(reach as i32)..=reach as i32;
            for (dx, dy) in steps.clone().flat_map(|dx| steps.clone().map(move |dy| (dx, dy))) {
                if (dx * dx + dy * dy) as f32 <= reach * reach {
                    frontier.extend(index_of_cell.remove(&[*x + dx, *y + dy]));
                }
            }
            cluster.outline.push(at);
            cluster.members.append(members);
        }
        clusters.push(cluster);
    }
    clusters.sort_by_key(|cluster| Reverse(cluster.members.len()));
    clusters.truncate(MAX_OBJECTS);
    clusters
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
            Some((_, index)) => {
                cars[index].0.members.extend(part.members);
                cars[index].0.outline.extend(part.outline);
            }
            None => {
                let axes = axes(heading(&part.outline));
                cars.push((part, axes));
            }
        }
    }
    cars.into_iter().map(|(car, _)| car).collect()
}

/// People who walk side by side touch at the arms, but their heads and chests are apart.
fn split_companions(cluster: Cluster, people: &mut Vec<Cluster>) {
    let Some((axis, cut)) = gap_between_chests(&cluster.members) else {
        return people.push(cluster);
    };
    let (first, second) =
        cluster.members.into_iter().partition(|member| dot(member.xy(), axis) < cut);
    let (first_outline, second_outline) =
        cluster.outline.into_iter().partition(|&at| dot(at, axis) < cut);
    split_companions(Cluster { members: first, outline: first_outline }, people);
    split_companions(Cluster { members: second, outline: second_outline }, people);
}

/// The axis along which a group of standing people is widest, and where on it they are sparsest.
fn gap_between_chests(members: &[Member]) -> Option<(Xy, f32)> {
    let [bottom, top] = ends(members.iter().map(|member| member.position[2]));
    let chests = members.iter().filter(|member| member.position[2] > top - 0.7);
    let chests: Vec<_> = chests.map(Member::xy).collect();
    if top - bottom < 0.9 || chests.len() < 2 * HUMANS.min_points {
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
        [0.05, 0.15].map(|half| count_to(cut + half) - count_to(cut - half)).iter().sum::<usize>()
    };
    let cuts =
        (0..200).map(|step| low + 0.27 + 0.03 * step as f32).take_while(|&cut| cut < high - 0.25);
    Some((axis, cuts.min_by_key(|&cut| crowding(cut))?))
}

fn likeliest_class(members: &[Member]) -> u8 {
    let mut votes = [0u32; 256];
    members.iter().for_each(|member| votes[usize::from(member.probabilities.class)] += 1);
    (0..=u8::MAX).max_by_key(|&class| votes[usize::from(class)]).unwrap_or_default()
}

fn describe(Cluster { members, outline }: Cluster, category: Category) -> Detection {
    let yaw = heading(&outline);
    let [along, across] = axes(yaw);
    let spans = [
        ends(members.iter().map(|member| dot(member.xy(), along))),
        ends(members.iter().map(|member| dot(member.xy(), across))),
        ends(members.iter().map(|member| member.position[2])),
    ];
    let [ahead, aside, z] = spans.map(|[low, high]| (low + high) / 2.0);
    let mean =
        |of: &dyn Fn(&Member) -> f32| members.iter().map(of).sum::<f32>() / members.len() as f32;
    let share = |it: &Member| it.probabilities.vehicle.saturating_add(it.probabilities.human);
    Detection {
        category,
        class: likeliest_class(&members),
        score: mean(&|member| f32::from(share(member)) / 255.0),
        centre: [ahead * along[0] + aside * across[0], ahead * along[1] + aside * across[1], z],
        size: spans.map(|[low, high]| (high - low).max(0.1)),
        yaw,
        rows: members.iter().map(|member| member.row).collect(),
        centroid: [0, 1].map(|axis| mean(&|member| member.xy()[axis])),
        outline,
    }
}
