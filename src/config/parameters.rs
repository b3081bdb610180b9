//! Defines each parameter: its name, its description and its valid values.

use std::num::NonZeroUsize;

use serde_yaml::Value;

use super::{Config, Error, values::*};

/// The definition of one parameter.
pub struct Parameter {
    /// The parameter's name, such as `range.max`.
    pub name: &'static str,
    /// The description. `config/sparseg.yaml` and `docs/parameters.md` have the same text.
    pub description: &'static str,
    read: fn(&Config) -> Value,
    write: fn(&mut Config, &Value) -> Result<(), Expected>,
}

impl Parameter {
    /// Whether the parameter is read only at start, because it decides what the node subscribes to.
    pub fn is_fixed(&self) -> bool {
        ["inputs", "sensor.topic", "odom_topic", "reliability"].contains(&self.name)
    }

    /// Checks `value` and stores it in `config`. Errors call the parameter `given_name`.
    pub(super) fn set(
        &self,
        config: &mut Config,
        given_name: &str,
        value: &Value,
    ) -> Result<(), Error> {
        (self.write)(config, value).map_err(|expected| {
            let shown = match value {
                Value::Sequence(_) => serde_json::to_string(value).unwrap_or_default(),
                _ => serde_yaml::to_string(value).unwrap_or_default(),
            };
            Error(format!(
                "{given_name} must be {expected}, not {}",
                shown.trim().replace('\n', " ")
            ))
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
        let per_lidar: Vec<_> = named
            .map(|lidar| (lidar.group(), Self { sensor: lidar.sensor.clone(), ..Self::default() }))
            .collect();
        let mut all: Vec<_> = PARAMETERS
            .iter()
            .map(|parameter| setting(parameter.name.into(), parameter, self))
            .collect();
        for (group, config) in &per_lidar {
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

/// Defines a parameter that has the same name as its field in `Config`.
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
        "The model to run: semantickitti, open, or the path of a model file. If it is empty, the \
         default built-in model is used.",
        show_path,
        optional_text
    ),
    parameter!(
        device,
        "Where the network runs: auto, cpu or cuda. auto uses the GPU if it works, and otherwise \
         uses the CPU and logs the reason.",
        word,
        choice
    ),
    parameter!(
        precision,
        "The number format of the network: auto, fp32, fp16 (GPU only), int8 (CPU only) or bf16 \
         (CPU with AVX-512 BF16 only).",
        word,
        choice
    ),
    parameter!(
        threads,
        "The number of CPU threads. 0 means one thread for each core.",
        |count: Option<NonZeroUsize>| count.map_or(0, usize::from).into(),
        threads
    ),
    parameter!(
        sensor.topic,
        "The lidar's PointCloud2 topic. If it is empty, the node subscribes to \
         ~/input/pointcloud.",
        show_text,
        topic
    ),
    parameter!(
        sensor.height,
        "The lidar's height above the ground, in metres. auto measures it in the scans and keeps \
         checking it.",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.x,
        "The lidar's distance ahead of the vehicle's origin, in metres. auto takes it from tf, or \
         uses 0 without tf.",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.y,
        "The lidar's distance to the left of the vehicle's origin, in metres. auto takes it from \
         tf, or uses 0 without tf.",
        show_or_auto,
        |value| or_auto(value, metres)
    ),
    parameter!(
        sensor.roll,
        "The lidar's rotation about the x axis, in radians, as in a URDF. auto takes it from tf, \
         or measures it without tf.",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.pitch,
        "The lidar's rotation about the y axis, in radians, as in a URDF. auto takes it from tf, \
         or measures it without tf.",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.yaw,
        "The lidar's rotation about the z axis, in radians, as in a URDF. auto takes it from tf, \
         or uses 0 without tf.",
        show_or_auto,
        |value| or_auto(value, radians)
    ),
    parameter!(
        sensor.scale,
        "The unit of the cloud's coordinates, in metres, such as 0.001 for millimetres. auto \
         detects metres, centimetres and millimetres.",
        show_or_auto,
        |value| or_auto(value, |value| number(value, 1e-6..=1e3, "metres"))
    ),
    parameter!(
        sensor.deskew,
        "If true, each scan is corrected for the robot's motion during the sweep. auto does this \
         unless the cloud seems to be corrected already.",
        show_or_auto,
        |value| or_auto(value, switch)
    ),
    parameter!(
        sensor.intensity_field,
        "The name of the cloud's intensity field. auto looks for the usual names, and none turns \
         intensity off.",
        show_or_auto,
        |value| or_auto(value, text)
    ),
    parameter!(
        sensor.intensity_max,
        "The intensity of a white surface, in the lidar's own units. auto estimates it from \
         the values in the scans.",
        show_or_auto,
        |value| or_auto(value, positive)
    ),
    parameter!(
        ground_frame,
        "A tf frame of the robot that lies on the ground, from which each lidar's mount is looked \
         up. auto finds the robot's base frame, such as base_link. If it is empty, no mount is \
         taken from tf.",
        show_frame,
        frame
    ),
    parameter!(
        odom_frame,
        "The fixed frame of the robot's own odometry. auto finds it on tf. If it is empty, all \
         odometry is off and each scan is processed by itself.",
        show_frame,
        frame
    ),
    parameter!(
        odom_topic,
        "A nav_msgs/Odometry topic that gives the robot's poses in place of tf. With auto, a \
         topic is used if it is the only one and tf has no odometry. If it is empty, no topic \
         is used.",
        show_frame,
        topic_choice
    ),
    parameter!(
        lidar_odometry,
        "If true, the robot's motion is estimated from the scans, starting from its own odometry \
         if it has any. If false, its own odometry is used unchanged.",
        Value::from,
        switch
    ),
    parameter!(
        steady_labels,
        "If true, each label is blended with those of earlier scans at the same place, so that \
         labels flicker less. This works only while the pose is known.",
        Value::from,
        switch
    ),
    parameter!(
        transform_timeout_ms,
        "The longest time that a scan waits for a late transform, in milliseconds.",
        Value::from,
        |value| number(value, 0.0..=10_000.0, "milliseconds")
    ),
    parameter!(
        body,
        "A box around the robot, as [x_min, x_max, y_min, y_max, z_min, z_max] in metres, with z \
         = 0 on the ground. Points inside it get no label and are not obstacles.",
        show_bounds,
        bounds
    ),
    parameter!(
        inputs,
        "The names of the lidars, if there are several, such as [front, rear]. Each lidar has its \
         own parameters under sensors.NAME.",
        Value::from,
        inputs
    ),
    parameter!(
        sync_window_ms,
        "Scans from different lidars are labelled together if the middles of their sweeps are at \
         most this many milliseconds apart.",
        Value::from,
        |value| number(value, 0.0..=10_000.0, "milliseconds")
    ),
    parameter!(
        reliability,
        "The QoS reliability of the cloud subscriptions: auto, reliable or best_effort. auto \
         matches the driver's publisher.",
        word,
        choice
    ),
    parameter!(
        range.min,
        "Points closer to the lidar than this distance, in metres, get no label.",
        Value::from,
        distance
    ),
    parameter!(
        range.max,
        "Points farther from the lidar than this distance, in metres, get no label.",
        Value::from,
        distance
    ),
    parameter!(
        min_probability,
        "A point gets no label if the probability of its class is below this value, from 0 to 1. \
         Such a point always stays in ~/output/filtered.",
        Value::from,
        |value| number(value, 0.0..=1.0, "a probability")
    ),
    parameter!(
        filter.remove_classes,
        "The points of these classes are left out of ~/output/filtered. Give the classes by name, \
         such as [car, person].",
        Value::from,
        names
    ),
    parameter!(
        groups.ground,
        "These classes count as ground that the robot may drive on. Each of the four groups \
         overrides the group that the model gives a class.",
        Value::from,
        names
    ),
    Parameter {
        name: "groups.static",
        description: "These classes count as obstacles that do not move.",
        read: |config| config.groups.r#static.clone().into(),
        write: |config, value| names(value).map(|names| config.groups.r#static = names),
    },
    parameter!(
        groups.movable,
        "These classes count as obstacles that can move, and are tracked.",
        Value::from,
        names
    ),
    parameter!(
        groups.noise,
        "These classes count as noise, such as rain or dust. Their points are still obstacles \
         unless the geometry also looks like noise.",
        Value::from,
        names
    ),
    parameter!(
        obstacles.min_height,
        "The highest step that the robot can drive up or down, in metres. A higher step is an \
         obstacle.",
        Value::from,
        |value| number(value, 0.02..=10.0, "metres")
    ),
    parameter!(
        obstacles.max_height,
        "The clearance that the robot needs above the local ground, in metres. Higher points are \
         not obstacles.",
        Value::from,
        distance
    ),
    parameter!(
        obstacles.max_slope,
        "The steepest slope that the robot can drive on, as rise over run. For example, 0.2 is a \
         slope of 20%.",
        Value::from,
        |value| number(value, 0.01..=2.0, "rise over run")
    ),
    parameter!(
        grid.size,
        "The side length of the square cost grid, in metres.",
        Value::from,
        positive
    ),
    parameter!(
        grid.resolution,
        "The side length of one grid cell, in metres.",
        Value::from,
        |value| number(value, 0.01..=10.0, "metres")
    ),
    parameter!(
        grid.costs,
        "The cost of driving on each ground class, from 0 to 100 (lethal), such as [road=50, \
         terrain=100]. Other ground classes cost 0.",
        show_by_class,
        costs
    ),
    parameter!(
        output.point_type,
        "The fields of the labelled cloud. input keeps the input's fields and adds class_id and \
         probability. autoware uses Autoware's PointXYZCPE.",
        word,
        choice
    ),
    parameter!(
        output.remap,
        "Changes the class_id that is published for the listed classes, such as [truck=0, \
         fence=255].",
        show_by_class,
        remap
    ),
    parameter!(
        output.object_ids,
        "If true, each point gets the id of its tracked object: in the field object_id of the \
         labelled cloud, and in the high 16 bits in a .label file.",
        Value::from,
        switch
    ),
    parameter!(
        diagnostics.latency_budget_ms,
        "The time allowed from a scan's arrival to its results, in milliseconds. The diagnostics \
         show WARN if more than 10% of recent scans take longer.",
        Value::from,
        positive
    ),
    parameter!(
        diagnostics.timeout_s,
        "The diagnostics show ERROR if a lidar sends no usable cloud for this many seconds.",
        Value::from,
        |value| number(value, 0.01..=86_400.0, "seconds")
    ),
];
