//! What the tracker tells the map: the track that each point belongs to, and the moving tracks that
//! are out of sight.

use super::Xy;
use crate::frame::Points;

/// A track that is seen in the current frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Occupant {
    /// A number that is unique to this track. It starts at 1, and 0 means no track.
    pub serial: u64,
    /// The track's published id, or 0 if the track is not published in this frame.
    pub id: u16,
    pub is_moving: bool,
    /// Whether the object may crouch or fall below the rays. That is assumed of an established
    /// track that is a person on foot, or that has ever moved.
    pub may_fall: bool,
    /// Whether the object is a part of the robot or its load.
    pub is_own: bool,
}

/// A circle in which a moving object may be while the lidars do not see it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lost {
    /// The predicted position of the object, in the vehicle's frame.
    pub place: Xy,
    pub radius: f32,
    /// The z of the object's highest point.
    pub top: f32,
}

#[derive(Debug, Clone, Default)]
pub struct Occupants {
    /// The tracks in this frame. The first entry stands for the points that have no track.
    pub seen: Vec<Occupant>,
    pub lost: Vec<Lost>,
    /// For each point, an index into `seen`.
    index_of_row: Vec<u16>,
}

impl Occupants {
    /// Starts with no point belonging to a track.
    pub fn new(points: &Points) -> Self {
        let index_of_row = vec![0; points.rows.len()];
        Self { seen: vec![Occupant::default()], lost: Vec::new(), index_of_row }
    }

    pub fn add(&mut self, occupant: Occupant, rows: &[u32]) {
        for &row in rows {
            self.index_of_row[row as usize] = self.seen.len() as u16;
        }
        self.seen.push(occupant);
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> &Occupant {
        &self.seen[usize::from(self.index_of_row[row])]
    }
}
