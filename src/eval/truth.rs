//! Maps the ids in the ground truth to the model's classes.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_yaml::Value;

use crate::{
    cloud::{Cloud, UNLABELLED},
    io::boxes::NO_BOXED_OBJECT,
    model::Class,
};

const IGNORE: &str = "ignore";
/// Pairs of a SemanticKITTI id and the id that its benchmark scores it as. They cover moving
/// objects and a few rare classes.
const FOLDED: [(i64, i64); 11] = [
    (13, 20),
    (16, 20),
    (60, 40),
    (252, 10),
    (253, 31),
    (254, 30),
    (255, 32),
    (256, 20),
    (257, 20),
    (258, 18),
    (259, 20),
];
/// SemanticKITTI's `unlabeled`, `other-structure` and `other-object`.
const NOT_SCORED: [i64; 3] = [0, 52, 99];
/// SemanticKITTI's `outlier`, and falling snow in the WADS data set.
const NOISE: [i64; 2] = [1, 110];
/// SemanticKITTI's `other-structure` and `other-object`, which still count as obstacles.
const OTHER_OBSTACLES: [i64; 2] = [52, 99];

/// The ground truth for each point of a cloud.
pub struct Truth {
    /// Each point's true class, or `UNLABELLED` if the point is not scored.
    pub classes: Vec<u8>,
    pub(super) details: Vec<Detail>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Detail {
    /// Whether the point has a label, even one that maps to no class. The ids 0 and 1 (`outlier`)
    /// are no labels, unless they are the user's own ids for a class of objects.
    pub is_known: bool,
    /// Whether the point is on an obstacle for which the model may have no class.
    pub is_other_obstacle: bool,
    /// Whether the ground truth is bounding boxes, and the point is outside all of them.
    pub is_unboxed: bool,
    /// The point's instance id, or 0 if it has none.
    pub instance: u16,
}

/// Maps each ground-truth id to a class, or to `UNLABELLED` if its points are not scored.
pub struct TruthMap {
    classes: BTreeMap<i64, u8>,
    /// The bits of a value that hold the id. SemanticKITTI has the id in the low 16 bits, and the
    /// instance above them.
    mask: i64,
    /// Whether the ids are the user's own, and not those of the model's data set.
    has_user_ids: bool,
}

impl TruthMap {
    /// Builds the map from the ids in the model file. Other ids follow SemanticKITTI's rules.
    pub fn of_data_set(classes: &[Class]) -> Self {
        let first: BTreeMap<i64, u8> =
            classes.iter().map(|class| class.id.into()).zip(0..).collect();
        let folded = FOLDED.into_iter().filter_map(|(id, into)| Some((id, *first.get(&into)?)));
        let declared = classes
            .iter()
            .zip(0..)
            .flat_map(|(class, index)| class.also.iter().map(move |&id| (id.into(), index)));
        let noise = classes.iter().position(Class::is_noise).map_or(UNLABELLED, |at| at as u8);
        let all = NOT_SCORED
            .map(|id| (id, UNLABELLED))
            .into_iter()
            .chain(NOISE.map(|id| (id, noise)))
            .chain(folded)
            .chain(declared)
            .chain(first.clone());
        Self {
            classes: all.collect(),
            mask: if first.keys().all(|&id| id <= 0xffff) { 0xffff } else { -1 },
            has_user_ids: false,
        }
    }

    /// Reads a YAML file whose lines are `ID: CLASS` or `ID: ignore`.
    pub fn read(path: &Path, classes: &[Class]) -> Result<Self> {
        let parse = || -> Result<Self> {
            let text = fs::read_to_string(path)?;
            let document: Value = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
            let entries = document.as_mapping().context(
                "the file is not a YAML mapping; write `ID: CLASS` or `ID: ignore` on each line",
            )?;
            let entry = |(id, name): (&Value, &Value)| -> Result<_> {
                let shown = |value| serde_json::to_string(value).unwrap_or_default();
                let number = id.as_i64().or_else(|| id.as_str()?.trim().parse().ok());
                let id =
                    number.ok_or_else(|| anyhow!("the id {} is not a whole number", shown(id)))?;
                let class =
                    match classes.iter().position(|class| name.as_str() == Some(&class.name)) {
                        Some(class) => class as u8,
                        None if name.as_str() == Some(IGNORE) => UNLABELLED,
                        None if name.is_null() || name.as_str() == Some("") => {
                            bail!("id {id} has no value; write its class after it, or {IGNORE}")
                        }
                        None => {
                            let known: Vec<_> =
                                classes.iter().map(|class| class.name.as_str()).collect();
                            bail!(
                                "id {id} is {}; choose {IGNORE}, or one of {}",
                                shown(name),
                                known.join(", ")
                            )
                        }
                    };
                Ok((id, class))
            };
            let classes: BTreeMap<_, _> = entries.iter().map(entry).collect::<Result<_, _>>()?;
            if classes.len() < entries.len() {
                bail!("an id is listed twice, with and without quotes; remove one of them");
            }
            Ok(Self { classes, mask: -1, has_user_ids: true })
        };
        parse().map_err(|why| anyhow!("{}: {why}", path.display()))
    }

    /// Reads the ground truth from the cloud's `field`, or returns `None` if there is no such
    /// field. Points whose id is not in the map are not scored, and are counted in `unknown`.
    pub fn apply(
        &self,
        cloud: &Cloud,
        field: &str,
        unknown: &mut BTreeMap<i64, u64>,
    ) -> Option<Truth> {
        let column = cloud.layout().edited_column(field)?;
        let class = |value: f64| {
            let id = value as i64 & self.mask;
            match self.classes.get(&id) {
                _ if value.is_nan() => UNLABELLED,
                Some(&class) if value.fract() == 0.0 => class,
                None if id == i64::from(NO_BOXED_OBJECT) => UNLABELLED,
                _ => {
                    // Limit the number of ids listed, so that a wrongly chosen field cannot fill
                    // the memory with its values.
                    let is_listed = unknown.len() < 256 || unknown.contains_key(&id);
                    *unknown.entry(if is_listed { id } else { i64::MAX }).or_default() += 1;
                    UNLABELLED
                }
            }
        };
        let instances = cloud.layout().edited_column("instance");
        let detail = |record: &[u8]| {
            let value = column.read_f64(record) as i64;
            let id = value & self.mask;
            let above_class = if self.mask == 0xffff { (value >> 16) as u16 } else { 0 };
            let instance = instances.map_or(above_class, |column| column.read_f64(record) as u16);
            Detail {
                is_known: id > 1 || (instance != 0 && self.class_of(id).is_some()),
                is_other_obstacle: self.mask == 0xffff && OTHER_OBSTACLES.contains(&id),
                is_unboxed: value == i64::from(NO_BOXED_OBJECT),
                instance,
            }
        };
        let classes = cloud.records().map(|record| column.read_f64(record)).map(class).collect();
        Some(Truth { classes, details: cloud.records().map(detail).collect() })
    }

    /// Converts the ground truth to the values of a `.label` file, or returns `None` if the cloud
    /// has no `field`. The user's own ids become those of the model's data set. Other ids are kept
    /// as they are, so that the file also suits a model with other classes.
    pub fn as_labels(&self, cloud: &Cloud, field: &str, classes: &[Class]) -> Option<Vec<u32>> {
        let truth = self.apply(cloud, field, &mut BTreeMap::new())?;
        let column = cloud.layout().edited_column(field)?;
        let points = cloud.records().zip(truth.classes).zip(truth.details);
        let label = |((record, class), detail): ((&[u8], u8), Detail)| {
            let id = if self.has_user_ids && !detail.is_unboxed {
                classes.get(usize::from(class)).map_or(0, |class| class.id)
            } else {
                (column.read_f64(record) as i64 & self.mask).try_into().unwrap_or(0)
            };
            id | u32::from(detail.instance) << 16
        };
        Some(points.map(label).collect())
    }

    pub(super) fn class_of(&self, id: i64) -> Option<u8> {
        self.classes.get(&id).copied().filter(|&class| class != UNLABELLED)
    }

    pub(super) fn scored(&self) -> impl Iterator<Item = (i64, u8)> {
        self.classes.keys().filter_map(|&id| Some((id, self.class_of(id)?)))
    }

    /// Returns a map with the same ids, whose classes are given by `class_of`.
    pub(super) fn regrouped(&self, class_of: impl Fn(i64) -> u8) -> Self {
        Self { classes: self.classes.keys().map(|&id| (id, class_of(id))).collect(), ..*self }
    }

    /// A checksum of the map, which shows whether two reports used the same one.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(format!("{:?}{}", self.classes, self.mask).as_bytes())
    }
}
