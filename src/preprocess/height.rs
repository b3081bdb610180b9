//! A measured height, which is provisional until enough ground was seen, and watched afterwards.

use super::{ground::Ground, sample::median};

/// Ground this far from the height in use is a problem.
pub const MAX_ERROR: f64 = 0.25;
/// Less than this is the road's own unevenness.
const NOISE: f64 = 0.1;
/// So many scans in a row make a change a lasting one: a large change, or a small one.
const SCANS_FOR_A_JUMP: usize = 3;
const SCANS_FOR_A_DRIFT: usize = 30;

#[derive(Default)]
pub struct MeasuredHeight {
    /// The height in metres, and the number of sectors in which its ground was seen.
    adopted: Option<(f64, usize)>,
    /// The latest heights, for as long as they have differed from it.
    outliers: Vec<f64>,
}

impl MeasuredHeight {
    pub fn metres(&self) -> Option<f64> {
        self.adopted.map(|(metres, _)| metres)
    }

    /// Whether the height comes from a much better view of the ground than `ground` is.
    fn outweighs(&self, ground: &Ground) -> bool {
        self.adopted.is_some_and(|(_, sectors)| sectors > 2 * ground.sectors)
    }

    /// Takes one scan's level ground. Returns whether the height has changed.
    pub fn update(&mut self, ground: &Ground) -> bool {
        let Some((metres, _)) =
            self.adopted.filter(|(_, sectors)| 2 * ground.sectors < 3 * sectors)
        else {
            return self.adopt(ground.height, ground);
        };
        if (ground.height - metres).abs() <= NOISE {
            self.outliers.clear();
            return false;
        }
        self.outliers.push(ground.height);
        let has_jumped = self.outliers.last_chunk::<SCANS_FOR_A_JUMP>().is_some_and(|latest| {
            let agrees = |height: &f64| (height - ground.height).abs() < 2.0 * NOISE;
            latest.iter().all(|height| (height - metres).abs() > MAX_ERROR && agrees(height))
        });
        if has_jumped && !self.outweighs(ground) {
            self.adopt(ground.height, ground)
        } else if self.outliers.len() >= SCANS_FOR_A_DRIFT {
            let millimetres = median(self.outliers.iter().map(|height| (height * 1e3) as f32));
            self.adopt(f64::from(millimetres.round()) / 1e3, ground)
        } else {
            false
        }
    }

    fn adopt(&mut self, metres: f64, ground: &Ground) -> bool {
        let has_changed = self.metres() != Some(metres);
        *self = Self { adopted: Some((metres, ground.sectors.max(1))), outliers: Vec::new() };
        has_changed
    }
}
