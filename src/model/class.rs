//! A model's classes, and the group that tells a robot how to treat each class.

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

/// A kind of surface or object that a model can label a point as.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Class {
    /// The name of the class, such as `car`.
    pub name: String,
    /// The number that the data set uses for this class in its `.label` files.
    pub id: u32,
    /// The display colour, as red, green and blue.
    pub color: [u8; 3],
    /// Other ids of the data set that count as this class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<u32>,
    /// The group, if the model file gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group: Option<ClassGroup>,
}

/// How a robot treats the points of a class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClassGroup {
    /// A surface that the robot can drive on.
    Ground,
    /// An obstacle that stays where it is.
    Static,
    /// An obstacle that may move, and is tracked.
    Movable,
    /// A return from nothing solid, such as snow. Such a point still counts as an obstacle unless
    /// the geometry also suggests that it is noise.
    Noise,
}

impl Class {
    /// The group that the model file gives. If it gives none, the group follows from the name: for
    /// example, `road` is ground and `car` is movable. An unknown name is static.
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

    /// Whether this is a vehicle with four or more wheels.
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
