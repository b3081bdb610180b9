//! The output clouds of one scan.

use super::{
    outputs::Output,
    results::{LabelledScan, Role},
};
use crate::{
    cloud::{Cloud, Error, StampedCloud},
    config::PointType,
    scene::Verdict,
    segmenter::Settings,
    sensor::plain_frame,
};

impl LabelledScan {
    /// This scan's cloud for `output`, which must be a per-lidar output that was wanted.
    pub fn output(&self, output: Output, settings: &Settings) -> Result<StampedCloud, Error> {
        let StampedCloud { header, is_dense, cloud } = &self.cloud;
        let as_input = |cloud| StampedCloud { header: header.clone(), is_dense: *is_dense, cloud };
        let for_navigation = |keeps: fn(&Role) -> bool| {
            let scale = settings.config.lidars()[self.input].sensor.scale;
            let cloud = cloud.selected_in_metres(self.roles.iter().map(keeps), scale)?;
            // tf2 refuses to look up a frame with a leading slash.
            Ok(StampedCloud {
                header: header.in_frame(plain_frame(&header.frame)),
                is_dense: true,
                cloud,
            })
        };
        match output {
            Output::Colored => {
                cloud.with_colors(self.labels.colors(&settings.table.classes)).map(as_input)
            }
            Output::Filtered => {
                let is_removed = |class: &u8| settings.table.is_removed[usize::from(*class)];
                let points = self.roles.iter().zip(&self.labels.classes);
                cloud
                    .selected(points.map(|(role, class)| role.is_real && !is_removed(class)))
                    .map(as_input)
            }
            Output::Obstacles => for_navigation(|role| role.verdict == Some(Verdict::Obstacle)),
            Output::Ground => for_navigation(|role| role.verdict == Some(Verdict::Ground)),
            Output::Static => for_navigation(|role| role.is_real && !role.is_movable),
            _ => self.labeled(settings).map(as_input),
        }
    }

    fn labeled(&self, Settings { config, table, .. }: &Settings) -> Result<Cloud, Error> {
        let cloud = &self.cloud.cloud;
        let ids: Vec<_> = self
            .labels
            .classes
            .iter()
            .map(|&class| table.published_ids[usize::from(class)])
            .collect();
        let labeled = match config.output.point_type {
            PointType::Input => cloud.with_labels(&ids, &self.labels.probabilities)?,
            PointType::Autoware => cloud.as_autoware_points(&ids, &self.labels.probabilities)?,
        };
        if config.output.object_ids {
            labeled.with_object_ids(&self.object_ids)
        } else {
            Ok(labeled)
        }
    }
}
