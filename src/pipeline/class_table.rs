//! The group, cost and published id of each class, from the model and the parameters.

use std::{array, collections::BTreeMap};

use crate::{
    cloud::UNLABELLED,
    config::{Config, Error, PointType},
    model::{Class, ClassGroup},
    network::Categories,
};

/// Autoware's classes, in the order of their ids. Each lists the other class names that map to it.
const AUTOWARE: [(&str, &[&str]); 12] = [
    ("car", &["vehicle"]),
    ("truck", &["other-vehicle"]),
    ("bus", &[]),
    ("motorcycle", &["motorcyclist"]),
    ("bicycle", &["bicyclist", "rider"]),
    ("pedestrian", &["person"]),
    ("animal", &[]),
    ("hazard", &["other-obstacle"]),
    ("flat_surface", &["road", "parking", "sidewalk", "other-ground", "terrain"]),
    ("structure", &["building", "fence", "pole", "traffic-sign"]),
    ("vegetation", &["trunk"]),
    ("noise", &[]),
];

/// Lookup tables that are indexed by class. The arrays also have an entry for `UNLABELLED`.
#[derive(Clone)]
pub struct ClassTable {
    /// The model's classes, with the `groups.*` parameters applied.
    pub classes: Vec<Class>,
    pub categories: Categories,
    pub published_ids: [u8; 256],
    pub is_removed: [bool; 256],
    /// The cost of each class in the grid. It is -1 (unknown) for a class that is not ground.
    pub costs: [i8; 256],
    point_type: PointType,
}

impl ClassTable {
    pub(super) fn new(config: &Config, classes: &[Class]) -> Result<Self, Error> {
        let mut is_removed = [false; 256];
        for name in &config.filter.remove_classes {
            is_removed[find(classes, "filter.remove_classes", name)?] = true;
        }
        let groups = groups(config, classes)?;
        let mut costs =
            array::from_fn(
                |class| if groups.get(class) == Some(&ClassGroup::Ground) { 0 } else { -1 },
            );
        for (name, cost) in &config.grid.costs {
            let class = find(classes, "grid.costs", name)?;
            if groups[class] != ClassGroup::Ground {
                return Err(Error(format!(
                    "grid.costs names {name:?}, which is not a ground class; remove it, or add it \
                     to groups.ground"
                )));
            }
            costs[class] = *cost as i8;
        }
        Ok(Self {
            classes: classes.iter().zip(&groups).map(|(it, &group)| it.in_group(group)).collect(),
            categories: Categories::new(classes, &groups),
            published_ids: published_ids(config, classes)?,
            is_removed,
            costs,
            point_type: config.output.point_type,
        })
    }

    /// The index of the class `name`. `asker` is the parameter or flag to mention in an error.
    pub(crate) fn index_of(&self, asker: &str, name: &str) -> Result<usize, Error> {
        find(&self.classes, asker, name)
    }

    /// The name of a class, or "unknown" for a moving object that has no class.
    pub fn name_of(&self, class: u8) -> &str {
        self.classes.get(usize::from(class)).map_or("unknown", |class| &class.name)
    }

    pub fn color_of(&self, class: u8) -> [u8; 3] {
        self.classes.get(usize::from(class)).map_or([128; 3], |class| class.color)
    }

    /// The name of each published `class_id`. The names of classes that share an id are joined by
    /// `+`.
    pub fn class_names(&self) -> BTreeMap<u8, String> {
        let mut names = BTreeMap::<u8, String>::new();
        for (class, &id) in self.classes.iter().zip(&self.published_ids) {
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

fn find(classes: &[Class], parameter: &str, name: &str) -> Result<usize, Error> {
    classes.iter().position(|class| class.name == name).ok_or_else(|| {
        let known: Vec<_> = classes.iter().map(|class| class.name.as_str()).collect();
        Error(format!(
            "{parameter} names {name:?}, but the model's classes are {}",
            known.join(", ")
        ))
    })
}

fn groups(config: &Config, classes: &[Class]) -> Result<Vec<ClassGroup>, Error> {
    let mut declared = vec![None; classes.len()];
    for (parameter, names, group) in [
        ("groups.ground", &config.groups.ground, ClassGroup::Ground),
        ("groups.static", &config.groups.r#static, ClassGroup::Static),
        ("groups.movable", &config.groups.movable, ClassGroup::Movable),
        ("groups.noise", &config.groups.noise, ClassGroup::Noise),
    ] {
        for name in names {
            if declared[find(classes, parameter, name)?]
                .replace(group)
                .is_some_and(|other| other != group)
            {
                return Err(Error(format!(
                    "{name:?} is in two of the groups.* parameters; remove it from one of them"
                )));
            }
        }
    }
    Ok(classes.iter().zip(declared).map(|(class, group)| group.unwrap_or(class.group())).collect())
}

fn published_ids(config: &Config, classes: &[Class]) -> Result<[u8; 256], Error> {
    let is_autoware = config.output.point_type == PointType::Autoware;
    let usual_id = |(index, class): (u8, &Class)| {
        if is_autoware { autoware_id(&class.name) } else { Some(index) }
    };
    let mut ids: Vec<_> = (0..).zip(classes).map(usual_id).collect();
    for (name, id) in &config.output.remap {
        let is_known = !is_autoware || *id == UNLABELLED || usize::from(*id) < AUTOWARE.len();
        ids[find(classes, "output.remap", name)?] = is_known.then_some(*id);
    }
    if let Some((_, Class { name, .. })) = ids.iter().zip(classes).find(|(id, _)| id.is_none()) {
        return Err(Error(format!(
            "Autoware has no class for {name:?}; add {name}=ID to output.remap, where ID is an \
             Autoware class id from 0 to 11, or 255 for unlabelled"
        )));
    }
    Ok(array::from_fn(|class| ids.get(class).copied().flatten().unwrap_or(UNLABELLED)))
}

fn autoware_id(class: &str) -> Option<u8> {
    let takes = |(name, others): &(&str, &[&str])| *name == class || others.contains(&class);
    AUTOWARE.iter().position(takes).map(|id| id as u8)
}
