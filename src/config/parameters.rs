//! The one definition of each parameter: its name, meaning and valid values.

use std::num::NonZeroUsize;

use serde_yaml::Value;

use super::{Config, Error, values::*};

/// The definition of one parameter.
pub struct Parameter {
    /// Its name, such as `range.max`.
    pub name: &'static str,
    /// What it means, in the words of the reference page.
    pub description: &'static str,
    read: fn(&Config) -> Value,
    write: fn(&mut Config, &Value) -> Result<(), Expected>,
}

impl Parameter {
    /// Whether the parameter is read only at start, because it decides what the node subscribes to.
    pub fn is_fixed(&self) -> bool {
        ["inputs", "sensor.topic", "odom_topic", "reliability"].contains(&self.name)
    }

    /// `called` is the name that the user gave.
    pub(super) fn set(
        &self,
        config: &mut Config,
        called: &str,
        value: &Value,
    ) -> Result<(), Error> {
        (self.write)(config, value).map_err(|expected| {
            let shown = match value {
                Value::Sequence(_) => serde_json::to_string(value).unwrap_or_default(),
                _ => serde_yaml::to_string(value).unwrap_or_default(),
            };
            Error(format!("{called} must be {expected}, not {}", shown.trim().replace('\n', " ")))
        })
    }
}

/// A parameter under its full name, with its value.
pub struct Setting {
    /// The full name, such as `sensors.rear.height`.
    pub name: String,
    /// The definition.
    pub parameter: &'static Parameter,
    /// The current value.
    pub value: Value,
}

impl Config {
    /// Every parameter with its value. The parameters of the lidars in `inputs` come last.
    pub fn settings(&self) -> Vec<Setting> {
        let setting = |name, parameter: &'static Parameter, config| Setting {
            name,
            parameter,
            value: (parameter.read)(config),
        };
        let named = self.lidars().into_iter().filter(|lidar| lidar.name.is_some());
        let alone: Vec<_> = named
            .map(|lidar| (lidar.group(), Self { sensor: lidar.sensor.clone(), ..Self::default() }))
            .collect();
        let mut all: Vec<_> = PARAMETERS
            .iter()
            .map(|parameter| setting(parameter.name.into(), parameter, self))
            .collect();
        for (group, config) in &alone {
            all.extend(PARAMETERS.iter().filter_map(|parameter| {
                Some(setting(
                    format!("{group}.{}", parameter.name.strip_prefix("sensor.")?),
                    parameter,
                    config,
                ))
            }));
        }
        all
    }
}

/// A parameter that has the name of its field in `Config`.
macro_rules! parameter {
    ($first:ident $(.$rest:ident)*, $description:literal, $show:expr, $parse:expr) => {
        Parameter {
            name: concat!(stringify!($first) $(, ".", stringify!($rest))*),
            description: $description,
            read: |config| $show(config.$first $(.$rest)*.clone()),
            write: |config, value| $parse(value).map(|parsed| config.$first $(.$rest)* = parsed),
        }
    };
}

const PARAMETERS: &[Parameter] = &[
    parameter!(
        model,
        "semantickitti, open, or the path of a model file; empty for the default one",
        show_path,
        optional_text
    ),
    parameter!(device, "auto, cpu or cuda; auto falls back to the CPU and says why", word, choice),
    parameter!(
        precision,
        "auto, fp32, fp16 (on a GPU), int8 (on a CPU) or bf16 (on a CPU that has it)",
        word,
        choice
    ),
    parameter!(
        threads,
        "CPU threads; 0 for one a core",
        |count: Option<NonZeroUsize>| count.map_or(0, usize::from).into(),
        threads
    ),
    parameter!(sensor.topic, "The lidar's topic; empty for ~/input/pointcloud", show_text, topic),
    parameter!(
        sensor.height,
        "Metres above the ground; auto measures and watches it",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.x,
        "Metres forward of the vehicle's origin; auto is from tf, or else 0",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.y,
        "Metres to the left of the vehicle's origin; auto is from tf, or else 0",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.roll,
        "Radians about x, as in a URDF; auto is from tf, or else measured",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.pitch,
        "Radians about y, as in a URDF; auto is from tf, or else measured",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.yaw,
        "Radians about z, as in a URDF; auto is from tf, or else 0",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.scale,
        "Metres in one unit of the cloud; auto tells metres, centimetres and millimetres apart",
        show_or_auto,
        |value| or_auto(value, |value| number(value, 1e-6..=1e3, "metres"))
    ),
    parameter!(
        sensor.deskew,
        "Whether to take out the motion during a sweep; auto does unless that has been done",
        show_or_auto,
        |value| or_auto(value, switch)
    ),
    parameter!(
        sensor.intensity_field,
        "The field that holds intensity; auto finds it by its name, and none turns it off",
        show_or_auto,
        |value| or_auto(value, text)
    ),
    parameter!(
        sensor.intensity_max,
        "The brightest intensity; auto judges it by the values",
        show_or_auto,
        |value| or_auto(value, positive)
    ),
    parameter!(
        ground_frame,
        "A frame on the ground that gives every mount; auto finds base_link, and empty is none",
        show_frame,
        frame
    ),
    parameter!(
        odom_frame,
        "The given odometry's frame; auto finds it on tf, and with empty each scan stands alone",
        show_frame,
        frame
    ),
    parameter!(
        odom_topic,
        "An Odometry topic, if tf has no odometry; auto takes the only one, and empty is none",
        show_frame,
        topic_choice
    ),
    parameter!(
        lidar_odometry,
        "Estimate the motion from the scans; false believes the given odometry as it is",
        Value::from,
        switch
    ),
    parameter!(
        steady_labels,
        "While the pose is known, blend each label with what earlier scans saw there",
        Value::from,
        switch
    ),
    parameter!(
        transform_timeout_ms,
        "How long a scan waits for a late transform",
        Value::from,
        |value| number(value, 0.0..=10_000.0, "milliseconds")
    ),
    parameter!(
        body,
        "The robot's own body, as [x_min, x_max, y_min, y_max, z_min, z_max] in metres",
        show_bounds,
        bounds
    ),
    parameter!(
        inputs,
        "Names of several lidars, each with parameters of its own under sensors.NAME",
        Value::from,
        inputs
    ),
    parameter!(
        sync_window_ms,
        "Scans of several lidars whose stamps lie this close are labelled together",
        Value::from,
        |value| number(value, 0.0..=10_000.0, "milliseconds")
    ),
    parameter!(
        reliability,
        "Of the subscription: auto (as the driver's), reliable or best_effort",
        word,
        choice
    ),
    parameter!(
        range.min,
        "Metres from the sensor; nearer points get no label",
        Value::from,
        distance
    ),
    parameter!(
        range.max,
        "Metres from the sensor; farther points get no label",
        Value::from,
        distance
    ),
    parameter!(
        min_probability,
        "A point whose class is less probable gets no label, and is never filtered away",
        Value::from,
        |value| number(value, 0.0..=1.0, "a probability")
    ),
    parameter!(
        filter.remove_classes,
        "Names of the classes that ~/output/filtered leaves out",
        Value::from,
        names
    ),
    parameter!(
        groups.ground,
        "Classes that count as ground, whatever the model says",
        Value::from,
        names
    ),
    Parameter {
        name: "groups.static",
        description: "Classes that count as obstacles that stay where they are",
        read: |config| config.groups.r#static.clone().into(),
        write: |config, value| names(value).map(|names| config.groups.r#static = names),
    },
    parameter!(
        groups.movable,
        "Classes that count as movable, and are tracked",
        Value::from,
        names
    ),
    parameter!(
        groups.noise,
        "Classes that count as noise, and are no obstacle where geometry agrees",
        Value::from,
        names
    ),
    parameter!(
        obstacles.min_height,
        "The step that the robot can take, up or down, in metres",
        Value::from,
        |value| number(value, 0.02..=10.0, "metres")
    ),
    parameter!(
        obstacles.max_height,
        "Metres above the local ground from which a point no longer blocks the robot",
        Value::from,
        distance
    ),
    parameter!(
        obstacles.max_slope,
        "The rise over run of the steepest ground that the robot can drive on",
        Value::from,
        |value| number(value, 0.01..=2.0, "rise over run")
    ),
    parameter!(grid.size, "Metres along each side of the grid", Value::from, positive),
    parameter!(grid.resolution, "Metres along each side of a cell", Value::from, |value| number(
        value,
        0.01..=10.0,
        "metres"
    )),
    parameter!(
        grid.costs,
        "Costs from 0 to 100 for ground classes, as in [road=50, terrain=100]; the others cost 0",
        show_by_class,
        costs
    ),
    parameter!(
        output.point_type,
        "input (its fields, plus class_id and probability) or autoware (PointXYZCPE)",
        word,
        choice
    ),
    parameter!(
        output.remap,
        "Another class_id for some classes, as in [truck=0, fence=255]",
        show_by_class,
        remap
    ),
    parameter!(
        output.object_ids,
        "Adds object_id to the labelled cloud, and to the high 16 bits of a .label",
        Value::from,
        switch
    ),
    parameter!(
        diagnostics.latency_budget_ms,
        "WARN if scans take longer from their arrival to their result",
        Value::from,
        positive
    ),
    parameter!(
        diagnostics.timeout_s,
        "ERROR after this long without a cloud",
        Value::from,
        |value| number(value, 0.01..=86_400.0, "seconds")
    ),
];
