//! Checks that the parameters are consistent with each other and with the model.

use super::{Config, Error, GridConfig, ObstaclesConfig, RangeConfig, SensorConfig, Setting};
use crate::sparse::encoding::Encoding;

const MAX_GRID_SIDE: usize = 2000;

impl Config {
    pub(crate) fn check_for(&self, encoding: &Encoding) -> Result<(), Error> {
        // A library user can set the fields directly, so check each value again.
        self.settings().iter().try_for_each(|Setting { name, parameter, value }| {
            parameter.set(&mut Self::default(), name, value)
        })?;
        let RangeConfig { min, max } = self.range;
        if min >= max {
            return Err(Error(format!("range.min ({min}) must be less than range.max ({max})")));
        }
        let ObstaclesConfig { min_height, max_height, .. } = self.obstacles;
        if min_height >= max_height {
            return Err(Error(format!(
                "obstacles.min_height ({min_height}) must be less than obstacles.max_height \
                 ({max_height})"
            )));
        }
        let GridConfig { size, resolution, .. } = self.grid;
        if !(1..=MAX_GRID_SIDE).contains(&self.grid.side()) {
            return Err(Error(format!(
                "grid.size ({size}) must be from 1 to {MAX_GRID_SIDE} times grid.resolution \
                 ({resolution})"
            )));
        }
        let lidars = self.lidars();
        for (index, lidar) in lidars.iter().enumerate() {
            let SensorConfig { x, y, height, roll, pitch, yaw, .. } = *lidar.sensor;
            let group = lidar.group();
            let topic = lidar.input_topic();
            if lidars[..index].iter().any(|other| other.input_topic() == topic) {
                return Err(Error(format!(
                    "two lidars have the same topic {topic}; set {group}.topic to a different one"
                )));
            }
            let is_moved = [x, y, roll, pitch, yaw].iter().flatten().any(|&value| value != 0.0);
            if self.ground_frame.name().is_some() && (height.is_some() || is_moved) {
                tracing::warn!(
                    "ground_frame is set, so the mount in {group}.* is not used; remove one of \
                     the two"
                );
            }
            let rise = height.map_or(0.0, |height| height - encoding.sensor_height);
            let shifts = [x.unwrap_or(0.0), y.unwrap_or(0.0), rise];
            encoding.bounds(shifts.map(|shift| (max + shift.abs()) as f32)).map_err(|_| {
                Error(format!(
                    "range.max ({max}) is too large for this model, whose {} m voxels would \
                     overflow their coordinates; lower it",
                    encoding.voxel_size
                ))
            })?;
        }
        Ok(())
    }
}
