//! The steps after the network, and what they remember from moment to moment.

use rayon::prelude::*;

use super::{
    intake::Arrival,
    results::{Draft, Scene},
};
use crate::{
    scene::{Belief, GridBuilder, Kinds, Memory, Point, Sweep, Terrain, Tracker, detect},
    segmenter::{Segmenter, Settings},
    sensor::{Pose, plain_frame},
    sparse::scan::Prediction,
};

/// REP 105's name, for several lidars whose mounts are declared and not from tf.
const VEHICLE_FRAME: &str = "base_link";

pub struct Scenery {
    kinds: Kinds,
    memory: Memory,
    tracker: Tracker,
    grid: GridBuilder,
    is_first: bool,
    moment: Buffers,
}

/// Of the current moment.
#[derive(Default)]
struct Buffers {
    voxel_positions: Vec<[f32; 3]>,
    voxel_predictions: Vec<Prediction>,
    beliefs: Vec<Belief>,
    sweeps: Vec<Sweep>,
    terrains: Vec<Terrain>,
}

impl Scenery {
    pub fn new(settings: &Settings) -> Self {
        Self {
            kinds: Kinds::new(&settings.table.classes, &settings.table.groups),
            memory: Memory::default(),
            tracker: Tracker::default(),
            grid: GridBuilder::default(),
            is_first: true,
            moment: Buffers::default(),
        }
    }

    pub fn forget(&mut self) {
        self.memory = Memory::default();
        self.tracker.clear();
        self.is_first = true;
        self.grid = GridBuilder::default();
    }

    pub fn release_memory(&mut self) {
        self.moment = Buffers::default();
    }

    pub fn reconfigure(&mut self, old: &Settings, new: &Settings) {
        let basis = |settings: &Settings| {
            (
                settings.model_crc32(),
                settings.table.groups.clone(),
                settings.config.odom_frame.clone(),
            )
        };
        if basis(old) != basis(new) {
            self.kinds = Kinds::new(&new.table.classes, &new.table.groups);
            self.forget();
        } else if old.table.costs != new.table.costs {
            self.grid = GridBuilder::default();
        }
    }

    /// An empty scene with the moment's time, pose and frame.
    pub fn view_from(&mut self, segmenter: &Segmenter, scans: &[Arrival]) -> Scene {
        let config = &segmenter.settings().config;
        let leader = scans.iter().find(|scan| scan.pose.is_some()).unwrap_or(&scans[0]);
        let from_vehicle = segmenter.sensor_fits()[leader.input].mount().inverse();
        let pose = leader.pose.map(|pose| pose * from_vehicle);
        let header = &leader.cloud.header;
        let (frame, to_header_frame) = match config
            .odom_frame
            .as_ref()
            .filter(|_| pose.is_some())
            .or(config.ground_frame.as_ref())
        {
            Some(frame) => (frame.as_str(), Pose::identity()),
            None if config.inputs.len() > 1 => (VEHICLE_FRAME, Pose::identity()),
            None => (header.frame.as_str(), from_vehicle),
        };
        Scene {
            header: header.in_frame(plain_frame(frame)),
            pose,
            to_header_frame,
            time: leader.time,
            is_first: std::mem::take(&mut self.is_first),
            ..Scene::default()
        }
    }

    pub fn blend_with_earlier_scans(&mut self, segmenter: &mut Segmenter, scene: &Scene) {
        let Some(pose) = &scene.pose else { return };
        let from_model_frame =
            pose * Pose::translation(0.0, 0.0, segmenter.settings().model.sensor_height());
        let Segmenter { points, outcome, .. } = segmenter;
        self.gather_voxels(&outcome.predictions, outcome.voxels_per_level[0]);
        self.moment.voxel_positions.resize(self.moment.voxel_predictions.len(), [0.0; 3]);
        for (prediction, &[x, y, z, _]) in outcome.predictions.iter().zip(&points.points) {
            self.moment.voxel_positions[prediction.voxel()] = [x, y, z];
        }
        self.memory.blend(
            scene.time,
            &from_model_frame,
            &self.kinds,
            &self.moment.voxel_positions,
            &mut outcome.distributions,
            &mut self.moment.voxel_predictions,
        );
        for prediction in &mut outcome.predictions {
            *prediction = self.moment.voxel_predictions[prediction.voxel()];
        }
    }

    /// Gives each real return, in the vehicle's frame, the summed probability of each group.
    pub fn sum_groups(&mut self, segmenter: &Segmenter, scans: &[Arrival], draft: &mut Draft) {
        let Segmenter { points, outcome, .. } = segmenter;
        self.gather_voxels(&outcome.predictions, outcome.voxels_per_level[0]);
        let Self { kinds, moment: Buffers { beliefs, voxel_predictions, .. }, .. } = self;
        let voxels = outcome.distributions.par_chunks_exact(kinds.pitch()).zip(&*voxel_predictions);
        let believed = voxels.map(|(shares, top)| kinds.belief(shares, top.class()));
        segmenter.on_threads(|| believed.collect_into_vec(beliefs));

        let rise = segmenter.settings().model.sensor_height() as f32;
        self.moment.sweeps.resize_with(scans.len(), Sweep::default);
        for (index, (sweep, scan)) in self.moment.sweeps.iter_mut().zip(scans).enumerate() {
            let span = &points.clouds[index];
            let labelled = points.points[span.points.clone()]
                .iter()
                .zip(&outcome.predictions[span.points.clone()]);
            let out_of_range = points.out_of_range[span.out_of_range.clone()].iter();
            sweep.input = scan.input;
            sweep.origin =
                segmenter.sensor_fits()[scan.input].mount().translation.vector.cast().into();
            sweep.points.clear();
            sweep.points.extend(labelled.map(|(&[x, y, z, _], prediction)| Point {
                position: [x, y, z + rise],
                belief: self.moment.beliefs[prediction.voxel()],
            }));
            sweep.points.extend(
                out_of_range.map(|&(_, [x, y, z])| Point {
                    position: [x, y, z + rise],
                    belief: Belief::NONE,
                }),
            );
            if let roles @ [_, ..] = &mut draft.roles[index][..] {
                for (&place, point) in points.indices[span.points.clone()].iter().zip(&sweep.points)
                {
                    roles[place as usize].is_movable = point.belief.is_movable();
                }
            }
        }
    }

    pub fn find_obstacles(&mut self, segmenter: &Segmenter, draft: &mut Draft) {
        self.moment.terrains.resize_with(
            self.moment.terrains.len().max(self.moment.sweeps.len()),
            Terrain::default,
        );
        for (index, (sweep, terrain)) in
            self.moment.sweeps.iter().zip(&mut self.moment.terrains).enumerate()
        {
            let config = &segmenter.settings().config.obstacles;
            segmenter.on_threads(|| terrain.judge(sweep, config));
            if let roles @ [_, ..] = &mut draft.roles[index][..] {
                let verdicts = segmenter.points.indices_of(index).zip(&terrain.verdicts);
                verdicts.for_each(|(place, &verdict)| roles[place].verdict = Some(verdict));
            }
        }
    }

    pub fn track_objects(&mut self, segmenter: &Segmenter, draft: &mut Draft) {
        let classes = segmenter.classes();
        let detections = detect(&self.moment.sweeps, |class| {
            classes.get(usize::from(class)).is_some_and(|class| class.is_on_foot())
        });
        let Scene { time, pose, objects, .. } = &mut draft.scene;
        *objects = self.tracker.update(*time, pose.as_ref(), &self.moment.sweeps, &detections);
        for (detection, object) in detections.iter().zip(&*objects) {
            for [sweep, point] in
                detection.members.iter().map(|place| place.map(|index| index as usize))
            {
                let first = segmenter.points.clouds[sweep].points.start;
                draft.object_ids[sweep][segmenter.points.indices[first + point] as usize] =
                    object.id;
            }
        }
    }

    pub fn update_grid(&mut self, segmenter: &Segmenter, draft: &mut Draft) {
        let Settings { config, table, .. } = segmenter.settings();
        let views: Vec<_> = self.moment.sweeps.iter().zip(&self.moment.terrains).collect();
        let Scene { time, pose, grid, .. } = &mut draft.scene;
        *grid = Some(self.grid.update(*time, pose.as_ref(), &views, &config.grid, &table.costs));
    }

    fn gather_voxels(&mut self, of_points: &[Prediction], voxels: usize) {
        self.moment.voxel_predictions.resize(voxels, Prediction::new(0, 0, 0.0));
        of_points
            .iter()
            .for_each(|&prediction| self.moment.voxel_predictions[prediction.voxel()] = prediction);
    }
}
