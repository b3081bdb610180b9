//! Groups the movable points of one moment into objects.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{
    beliefs::{Kind, Point, Sweep},
    boxes::{Xy, axes, dot, ends, ends_along, heading},
};

const MAX_OBJECTS: usize = 1024;
/// Parts of a vehicle that fit in this length and width together are one car.
const LARGEST_CAR: [f32; 2] = [5.2, 2.15];
const WIDEST_GAP_IN_A_CAR: f32 = 1.5;
/// Above the hips one person is narrower than this, from any side.
const WIDEST_PERSON: f32 = 0.8;

/// How the points of one kind join up.
struct Rules {
    kind: Kind,
    cell: f32,
    /// Cells this far apart are joined, and a little farther with range.
    gap: f32,
    min_points: usize,
}

const VEHICLES: Rules = Rules { kind: Kind::Vehicle, cell: 0.2, gap: 0.35, min_points: 10 };
const HUMANS: Rules = Rules { kind: Kind::Human, cell: 0.1, gap: 0.2, min_points: 5 };

#[derive(Clone, Copy)]
struct Member {
    point: Point,
    /// Its sweep, and its place in that.
    place: [u32; 2],
}

impl Member {
    fn xy(&self) -> Xy {
        [self.point.position[0], self.point.position[1]]
    }
}

struct Cluster {
    members: Vec<Member>,
    /// One point of each cell.
    outline: Vec<Xy>,
}

/// One object, as this moment alone shows it.
pub struct Detection {
    pub kind: Kind,
    pub class: u8,
    /// The mean probability of its kind.
    pub score: f32,
    pub centre: [f32; 3],
    pub size: [f32; 3],
    pub yaw: f32,
    /// Each point's sweep, and its place in that.
    pub members: Vec<[u32; 2]>,
    pub(super) centroid: Xy,
    pub(super) outline: Vec<Xy>,
}

/// `walks` says whether a class goes on foot.
pub fn detect(sweeps: &[Sweep], walks: impl Fn(u8) -> bool) -> Vec<Detection> {
    let movable = sweeps.iter().zip(0..).flat_map(|(sweep, number)| {
        let points = sweep.points.iter().zip(0..).filter(|(point, _)| point.belief.is_movable());
        points.map(move |(&point, index)| Member { point, place: [number, index] })
    });
    let (humans, vehicles) = movable.partition(|member| member.point.belief.kind() == Kind::Human);
    let vehicles = join_parts_of_cars(connect(vehicles, &VEHICLES));
    let mut people = Vec::new();
    for cluster in connect(humans, &HUMANS) {
        match walks(likeliest_class(&cluster.members)) {
            true => split_companions(cluster, &mut people),
            false => people.push(cluster),
        }
    }
    let mut detections = Vec::new();
    for (clusters, rules) in [(people, &HUMANS), (vehicles, &VEHICLES)] {
        let large =
            clusters.into_iter().filter(|cluster| cluster.members.len() >= rules.min_points);
        detections.extend(large.map(|cluster| describe(cluster, rules.kind)));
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
            if x.hypot(y) > 1.2 * LARGEST_CAR[0] {
                return None;
            }
            let [(length, gap_along), (width, gap_across)] = axes.map(|axis| {
                let [a, b] = [&car.outline, &part.outline].map(|outline| ends_along(outline, axis));
                (a[1].max(b[1]) - a[0].min(b[0]), (a[0].max(b[0]) - a[1].min(b[1])).max(0.0))
            });
            let fits = length.max(width) < LARGEST_CAR[0] && length.min(width) < LARGEST_CAR[1];
            Some(gap_along.hypot(gap_across))
                .filter(|&gap| gap == 0.0 || (fits && gap < WIDEST_GAP_IN_A_CAR))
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
    let [bottom, top] = ends(members.iter().map(|member| member.point.position[2]));
    let chests = members.iter().filter(|member| member.point.position[2] > top - 0.7);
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
    if high - low < WIDEST_PERSON {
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
    members.iter().for_each(|member| votes[usize::from(member.point.belief.class)] += 1);
    (0..=u8::MAX).max_by_key(|&class| votes[usize::from(class)]).unwrap_or_default()
}

fn describe(Cluster { members, outline }: Cluster, kind: Kind) -> Detection {
    let yaw = heading(&outline);
    let [along, across] = axes(yaw);
    let spans = [
        ends(members.iter().map(|member| dot(member.xy(), along))),
        ends(members.iter().map(|member| dot(member.xy(), across))),
        ends(members.iter().map(|member| member.point.position[2])),
    ];
    let [ahead, aside, z] = spans.map(|[low, high]| (low + high) / 2.0);
    let mean =
        |of: &dyn Fn(&Member) -> f32| members.iter().map(of).sum::<f32>() / members.len() as f32;
    let share =
        |Member { point, .. }: &Member| point.belief.vehicle.saturating_add(point.belief.human);
    Detection {
        kind,
        class: likeliest_class(&members),
        score: mean(&|member| f32::from(share(member)) / 255.0),
        centre: [ahead * along[0] + aside * across[0], ahead * along[1] + aside * across[1], z],
        size: spans.map(|[low, high]| (high - low).max(0.1)),
        yaw,
        members: members.iter().map(|member| member.place).collect(),
        centroid: [0, 1].map(|axis| mean(&|member| member.xy()[axis])),
        outline,
    }
}
