//! The clouds that are made of a scan and its labels, alike live and offline.
#![allow(missing_docs)] // Public only for the two programs.

use std::{array, collections::BTreeMap};

use super::Labels;
use crate::{
    cloud::{self, Cloud, UNLABELLED},
    config::{Config, Error, PointType},
    model::Class,
};

/// Autoware's classes, in the order of their ids, each with the models' classes that it takes in.
const AUTOWARE: [(&str, &[&str]); 12] = [
    ("car", &[]),
    ("truck", &["other-vehicle"]),
    ("bus", &[]),
    ("motorcycle", &["motorcyclist"]),
    ("bicycle", &["bicyclist"]),
    ("pedestrian", &["person"]),
    ("animal", &[]),
    ("hazard", &[]),
    ("flat_surface", &["road", "parking", "sidewalk", "other-ground", "terrain"]),
    ("structure", &["building", "fence", "pole", "traffic-sign"]),
    ("vegetation", &["trunk"]),
    ("noise", &[]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Labeled,
    Colored,
    Filtered,
}

impl Output {
    pub const ALL: [Self; 3] = [Self::Labeled, Self::Colored, Self::Filtered];

    /// The last part of its topic's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Labeled => "labeled",
            Self::Colored => "colored",
            Self::Filtered => "filtered",
        }
    }
}

#[derive(Clone)]
pub struct Outputs {
    classes: Vec<Class>,
    point_type: PointType,
    /// By the model's class.
    published_id: [u8; 256],
    removed: [bool; 256],
}

impl Outputs {
    pub(super) fn new(config: &Config, classes: &[Class]) -> Result<Self, Error> {
        let find = |parameter: &str, name: &str| {
            classes.iter().position(|class| class.name == name).ok_or_else(|| {
                let known: Vec<_> = classes.iter().map(|class| class.name.as_str()).collect();
                Error(format!(
                    "{parameter} names {name:?}, but the model's classes are {}",
                    known.join(", ")
                ))
            })
        };
        let mut removed = [false; 256];
        for name in &config.filter.remove_classes {
            removed[find("filter.remove_classes", name)?] = true;
        }
        let point_type = config.output.point_type;
        let mut ids: Vec<_> = (0..)
            .zip(classes)
            .map(|(own, class)| match point_type {
                PointType::Input => Some(own),
                PointType::Autoware => autoware_id(&class.name),
            })
            .collect();
        for (name, id) in &config.output.remap {
            let is_known = point_type == PointType::Input
                || *id == UNLABELLED
                || usize::from(*id) < AUTOWARE.len();
            ids[find("output.remap", name)?] = is_known.then_some(*id);
        }
        if let Some((_, Class { name, .. })) = ids.iter().zip(classes).find(|(id, _)| id.is_none())
        {
            return Err(Error(format!(
                "Autoware has no class for {name:?}; add {name}=ID to output.remap, with one of its \
                 ids from 0 to 11, or 255"
            )));
        }
        let published_id =
            array::from_fn(|class| ids.get(class).copied().flatten().unwrap_or(UNLABELLED));
        Ok(Self { classes: classes.to_vec(), point_type, published_id, removed })
    }

    pub fn make(
        &self,
        output: Output,
        cloud: &Cloud,
        labels: &Labels,
    ) -> Result<Cloud, cloud::Error> {
        let classes = || labels.classes.iter().copied().map(usize::from);
        let ids = || classes().map(|class| self.published_id[class]).collect::<Vec<_>>();
        match (output, self.point_type) {
            (Output::Labeled, PointType::Input) => cloud.with_labels(&ids(), &labels.probabilities),
            (Output::Labeled, PointType::Autoware) => {
                cloud.as_autoware_points(&ids(), &labels.probabilities)
            }
            (Output::Colored, _) => cloud.with_colors(labels.colors(&self.classes)),
            (Output::Filtered, _) => cloud.selected(classes().map(|class| !self.removed[class])),
        }
    }

    /// Of each published `class_id`. Classes that share one are joined by a plus.
    pub fn class_names(&self) -> BTreeMap<u8, String> {
        let mut names = BTreeMap::<u8, String>::new();
        for (class, &id) in self.classes.iter().zip(&self.published_id) {
            names
                .entry(id)
                .and_modify(|shared| *shared += &format!("+{}", class.name))
                .or_insert(class.name.clone());
        }
        if self.point_type == PointType::Autoware {
            names = (0..).zip(AUTOWARE).map(|(id, (name, _))| (id, name.into())).collect();
        }
        names.insert(UNLABELLED, "unlabelled".into());
        names
    }
}

fn autoware_id(class: &str) -> Option<u8> {
    let takes = |(name, others): &(&str, &[&str])| *name == class || others.contains(&class);
    AUTOWARE.iter().position(takes).map(|id| id as u8)
}
