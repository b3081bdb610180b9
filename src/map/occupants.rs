//! What the tracker tells the map: whose each point is, and who has gone out of sight.

use super::Xy;
use crate::frame::Points;

/// A track that a frame shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Occupant {
    /// From 1. No other track has had it.
    pub serial: u64,
    /// As it is published, or 0.
    pub id: u16,
    pub is_moving: bool,
    /// Whether it is a person, or has moved. Then it may also crouch or fall.
    pub is_alive: bool,
    /// Whether it is a part of the robot.
    pub is_own: bool,
}

/// Where something that moved may be, now that it is no longer seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lost {
    /// In the vehicle's frame.
    pub place: Xy,
    pub radius: f32,
    /// The z of its highest point.
    pub top: f32,
}

#[derive(Debug, Clone, Default)]
pub struct Occupants {
    /// The first is that of the points with no track.
    pub seen: Vec<Occupant>,
    pub lost: Vec<Lost>,
    index_of_row: Vec<u16>,
}

impl Occupants {
    /// With no track yet.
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
