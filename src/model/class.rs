//! The things that a model tells apart, and what a robot makes of each.

use serde::{Deserialize, Serialize};

const GROUND: [&str; 12] = [
    "road",
    "parking",
    "sidewalk",
    "other-ground",
    "terrain",
    "ground",
    "floor",
    "grass",
    "lane-marking",
    "driveable-surface",
    "other-flat",
    "flat-surface",
];
const ON_FOOT: [&str; 3] = ["person", "pedestrian", "human"];
const SMALL_MOVERS: [&str; 7] =
    ["rider", "cyclist", "bicyclist", "motorcyclist", "bicycle", "motorcycle", "animal"];
const VEHICLES: [&str; 8] =
    ["car", "truck", "bus", "van", "trailer", "vehicle", "other-vehicle", "construction-vehicle"];

/// One of the things that a model tells apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Class {
    /// Such as `car`.
    pub name: String,
    /// Its number in the data set's `.label` files.
    pub id: u32,
    /// Red, green and blue.
    pub color: [u8; 3],
    /// Other ids of the data set that count as this class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<u32>,
    /// As the model file declares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group: Option<ClassGroup>,
}

/// What a class is to a robot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClassGroup {
    /// It can be driven on.
    Ground,
    /// An obstacle that stays where it is.
    Static,
    /// An obstacle that may move, and is tracked.
    Movable,
    /// A return from nothing solid, such as snow. It is an obstacle unless geometry agrees.
    Noise,
}

impl Class {
    /// The one that the model file declares, or else the usual one for its name, or else static.
    pub fn group(&self) -> ClassGroup {
        self.group.unwrap_or(if self.is_among(&GROUND) {
            ClassGroup::Ground
        } else if self.is_on_foot() || self.is_among(&SMALL_MOVERS) || self.is_vehicle() {
            ClassGroup::Movable
        } else if self.is_among(&["noise"]) {
            ClassGroup::Noise
        } else {
            ClassGroup::Static
        })
    }

    pub(crate) fn in_group(&self, group: ClassGroup) -> Self {
        if group == self.group() {
            self.clone()
        } else {
            Self { group: Some(group), ..self.clone() }
        }
    }

    pub(crate) fn is_noise(&self) -> bool {
        self.group() == ClassGroup::Noise
    }

    /// With four wheels or more.
    pub(crate) fn is_vehicle(&self) -> bool {
        self.is_among(&VEHICLES)
    }

    pub(crate) fn is_on_foot(&self) -> bool {
        self.is_among(&ON_FOOT)
    }

    pub(crate) fn is_among(&self, names: &[&str]) -> bool {
        names.contains(&self.name.to_lowercase().replace(['_', ' '], "-").as_str())
    }
}
