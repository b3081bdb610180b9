//! What comes of a moment.

use std::time::Duration;

use super::{
    intake::{Arrival, Rejection},
    outputs::Plan,
};
use crate::{
    cloud::{Header, StampedCloud},
    scene::{CostGrid, Object, Verdict},
    segmenter::{Labels, Segmenter, Timing},
    sensor::{Finding, Pose, SensorFit},
};

/// What a point is to the robot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Role {
    /// Whether it is a real return: false for a missing one, and for the robot's own body.
    pub is_real: bool,
    pub is_movable: bool,
    pub verdict: Option<Verdict>,
}

pub struct LabelledScan {
    pub input: usize,
    pub arrived: Duration,
    pub cloud: StampedCloud,
    pub labels: Labels,
    /// For each point, or empty if no wanted output needs them.
    pub roles: Vec<Role>,
    pub object_ids: Vec<u16>,
    pub fit: SensorFit,
}

/// What all lidars see together.
#[derive(Debug, Clone, Default)]
pub struct Scene {
    pub header: Header,
    /// The vehicle's in `odom_frame`. If it is known, `objects` and `grid` are in that frame, and
    /// otherwise in the vehicle's.
    pub pose: Option<Pose>,
    /// From there to the header's frame.
    pub to_header_frame: Pose,
    pub objects: Vec<Object>,
    pub grid: Option<CostGrid>,
    /// Whether nothing earlier is remembered.
    pub is_first: bool,
    /// On one clock for all lidars.
    pub(super) time: Duration,
}

#[derive(Default)]
pub struct Results {
    /// Empty if there are only rejections.
    pub scans: Vec<LabelledScan>,
    pub rejected: Vec<Rejection>,
    pub scene: Scene,
    pub timing: Timing,
    /// About transforms and clocks.
    pub findings: Vec<Finding>,
}

impl Results {
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        let of_sensors = self.scans.iter().flat_map(|scan| &scan.fit.warnings);
        of_sensors.chain(self.findings.iter().map(|finding| &finding.text))
    }
}

/// Results that the steps are still adding to. The lists have one entry for each scan.
pub(super) struct Draft {
    labels: Vec<Labels>,
    pub roles: Vec<Vec<Role>>,
    pub object_ids: Vec<Vec<u16>>,
    pub scene: Scene,
    timing: Timing,
}

impl Draft {
    pub fn new(segmenter: &Segmenter, scans: &[Arrival], scene: Scene, plan: Plan) -> Self {
        let clouds = || scans.iter().map(|scan| &scan.cloud.cloud).enumerate();
        let roles = |index: usize, points: usize| {
            let mut roles = vec![Role::default(); points];
            segmenter.points.indices_of(index).for_each(|point| roles[point].is_real = true);
            roles
        };
        Self {
            labels: clouds().map(|(index, cloud)| segmenter.labels_of(index, cloud)).collect(),
            roles: clouds()
                .map(
                    |(index, cloud)| {
                        if plan.roles { roles(index, cloud.len()) } else { Vec::new() }
                    },
                )
                .collect(),
            object_ids: clouds()
                .map(|(_, cloud)| vec![0; if plan.objects { cloud.len() } else { 0 }])
                .collect(),
            scene,
            timing: Timing::default(),
        }
    }

    pub fn timed(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }

    pub fn into_results(
        self,
        scans: Vec<Arrival>,
        segmenter: &Segmenter,
        findings: &[Finding],
    ) -> Results {
        let Self { labels, roles, object_ids, scene, timing } = self;
        let fits = segmenter.sensor_fits();
        let parts = scans.into_iter().zip(labels).zip(roles.into_iter().zip(object_ids));
        let scans =
            parts.map(|((Arrival { input, arrived, cloud, .. }, labels), (roles, object_ids))| {
                LabelledScan {
                    input,
                    arrived,
                    cloud,
                    labels,
                    roles,
                    object_ids,
                    fit: fits[input].clone(),
                }
            });
        Results {
            scans: scans.collect(),
            rejected: Vec::new(),
            scene,
            timing,
            findings: findings.to_vec(),
        }
    }
}
