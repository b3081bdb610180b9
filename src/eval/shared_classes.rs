//! Finds the classes that two models have in common, so that both can be scored on the same points
//! and the same classes.

use std::collections::BTreeMap;

use super::TruthMap;
use crate::{cloud::UNLABELLED, model::Class};

/// The shared classes, and how one of the two models maps to them.
pub struct SharedClasses {
    /// The shared classes, which are the same for both models.
    pub classes: Vec<Class>,
    pub truth_map: TruthMap,
    /// The shared class for each of this model's own classes, or `UNLABELLED` if there is none.
    pub of_class: [u8; 256],
}

impl SharedClasses {
    /// Joins classes that cover a common ground-truth id into one group, such as one model's `car`
    /// and `truck` and the other's `vehicle`. An id is scored only if both models score it.
    pub fn of(models: [(&[Class], &TruthMap); 2]) -> [Self; 2] {
        let [(_, first), (_, second)] = models;
        let pairs = first.scored().filter_map(|(id, a)| Some((id, [a, second.class_of(id)?])));
        let pairs: BTreeMap<i64, [u8; 2]> = pairs.collect();
        let mut groups: Vec<[Vec<u8>; 2]> = Vec::new();
        for pair in pairs.values() {
            let is_linked =
                |group: &mut [Vec<u8>; 2]| (0..2).any(|side| group[side].contains(&pair[side]));
            let linked: Vec<_> = groups.extract_if(.., is_linked).collect();
            groups.push([0, 1].map(|side| {
                let mut members: Vec<_> =
                    linked.iter().flat_map(|it| it[side].clone()).chain([pair[side]]).collect();
                members.sort_unstable();
                members.dedup();
                members
            }));
        }
        groups.sort();
        // A group takes its name from the model that has fewer classes in it.
        let class_of = |group: &[Vec<u8>; 2]| {
            let side = usize::from(group[1].len() < group[0].len());
            let members: Vec<_> =
                group[side].iter().map(|&class| &models[side].0[usize::from(class)]).collect();
            let mut class = members[0].clone();
            class.name = members.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join("+");
            class
        };
        let group_of = |side: usize, class| {
            groups
                .iter()
                .position(|group| group[side].contains(&class))
                .map_or(UNLABELLED, |at| at as u8)
        };
        [0, 1].map(|side| Self {
            classes: groups.iter().map(class_of).collect(),
            truth_map: first
                .regrouped(|id| pairs.get(&id).map_or(UNLABELLED, |pair| group_of(0, pair[0]))),
            of_class: std::array::from_fn(|class| group_of(side, class as u8)),
        })
    }
}
