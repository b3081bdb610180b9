//! The output clouds of one scan.

use super::{Extrinsics, LabelledScan, Labels, Output, Settings};
use crate::{
    cloud::{Cloud, Error, StampedCloud},
    config::PointType,
};

impl LabelledScan {
    /// The deskewed position of each point, in metres, in the vehicle's level frame on the ground.
    pub fn positions(&self) -> impl Iterator<Item = [f32; 3]> {
        let (cloud, calibration) = (&self.message.cloud, &self.calibration);
        let deskew = calibration.deskew.as_ref().map(|deskew| deskew.then(&self.mount));
        let rigid = Extrinsics { mount: self.mount, ..calibration.extrinsics }.to_vehicle_frame();
        cloud.records().zip(cloud.positions()).map(move |(record, position)| match &deskew {
            Some(deskew) => deskew.apply(record, position).1,
            None => rigid(position).position(),
        })
    }

    /// Whether `output` is published for this scan. A blind lidar must not suggest that the way is
    /// clear. So it gives no ground cloud, and gives an obstacle cloud only if that is not empty,
    /// as when the lidar sees its cover.
    pub(crate) fn has_output(&self, output: Output) -> bool {
        match output {
            Output::Ground => !self.calibration.is_blind,
            Output::Obstacles => !self.calibration.is_blind || self.masks.obstacles.contains(&true),
            _ => true,
        }
    }

    /// This scan's cloud for `output`, which must be a per-lidar output that was wanted.
    pub(crate) fn output(
        &self,
        output: Output,
        settings: &Settings,
    ) -> Result<StampedCloud, Error> {
        let (StampedCloud { header, is_dense, cloud }, table) = (&self.message, &settings.table);
        let classes = self.labels.classes.iter().map(|&class| usize::from(class));
        let as_input = |cloud| StampedCloud { header: header.clone(), is_dense: *is_dense, cloud };
        let for_navigation = |mask: &[bool]| {
            let mut selected = cloud.selected_in_metres(mask, self.calibration.extrinsics.scale)?;
            if let Some(deskew) =
                self.calibration.deskew.as_ref().filter(|_| output != Output::Static)
            {
                let points = cloud
                    .records()
                    .zip(cloud.positions())
                    .zip(mask)
                    .filter(|(_, is_kept)| **is_kept);
                selected = selected
                    .with_positions(points.map(|((record, at), _)| deskew.apply(record, at).1));
            }
            let cloud = selected;
            Ok(StampedCloud { header: header.in_frame(&header.frame_id), is_dense: true, cloud })
        };
        match output {
            Output::Colored => cloud
                .with_colors(self.labels.classes.iter().map(|&class| table.color_of(class)))
                .map(as_input),
            Output::Filtered => {
                let points = classes.zip(&self.masks.returns);
                let kept = points.map(|(class, &is_return)| is_return && !table.is_removed[class]);
                cloud.selected(&kept.collect::<Vec<_>>()).map(as_input)
            }
            Output::Obstacles => for_navigation(&self.masks.obstacles),
            Output::Ground => for_navigation(&self.masks.ground),
            Output::Static => {
                let kept = classes.zip(&self.masks.r#static).filter(|(_, is_static)| **is_static);
                let ids = Vec::from_iter(kept.map(|(class, _)| table.published_ids[class]));
                let message = for_navigation(&self.masks.r#static)?;
                Ok(StampedCloud { cloud: message.cloud.with_class_ids(&ids)?, ..message })
            }
            _ => self.labeled(settings).map(as_input),
        }
    }

    fn labeled(&self, Settings { config, table, .. }: &Settings) -> Result<Cloud, Error> {
        let (cloud, Labels { classes, probabilities }) = (&self.message.cloud, &self.labels);
        let ids: Vec<_> =
            classes.iter().map(|&class| table.published_ids[usize::from(class)]).collect();
        let labeled = match config.output.point_type {
            PointType::Input => cloud.with_labels(&ids, probabilities)?,
            PointType::Autoware => cloud.as_autoware_points(&ids, probabilities)?,
        };
        match config.output.object_ids {
            true => labeled.with_object_ids(&self.object_ids),
            false => Ok(labeled),
        }
    }
}
