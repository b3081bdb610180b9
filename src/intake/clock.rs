//! Checks the stamps of one lidar. A single stray stamp is tolerated. If time goes back and stays
//! back, that is a restart.

use std::time::Duration;

/// After this many consecutive zero or backward stamps, the change counts as permanent.
const LASTING: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    Fresh,
    /// The driver gives no stamps at all.
    Absent,
    /// The stamp is zero, repeated, or older than the newest stamp.
    Stale,
    /// Time has gone back and stayed back. The value is the newest stamp before the jump.
    Restart(Duration),
}

#[derive(Default)]
pub struct Clock {
    newest: Duration,
    second_newest: Duration,
    behind: u32,
    zeros: u32,
}

impl Clock {
    pub fn judge(&mut self, stamp: Duration) -> Stamp {
        if stamp.is_zero() {
            self.zeros = self.zeros.saturating_add(1);
            let is_lasting = self.newest.is_zero() || self.zeros >= LASTING;
            return if is_lasting { Stamp::Absent } else { Stamp::Stale };
        }
        self.zeros = 0;
        self.behind += u32::from(stamp < self.newest);
        let verdict = match self.behind {
            _ if stamp > self.newest => Stamp::Fresh,
            ..LASTING => return Stamp::Stale,
            // Time has not gone back: the newest stamp was a single outlier in the future.
            _ if stamp > self.second_newest && !self.second_newest.is_zero() => Stamp::Fresh,
            _ => Stamp::Restart(self.newest),
        };
        *self = Self { newest: stamp, second_newest: self.newest.min(stamp), behind: 0, zeros: 0 };
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::{Stamp::*, *};

    fn judged<const N: usize>(seconds: [u64; N]) -> [Stamp; N] {
        let mut clock = Clock::default();
        seconds.map(|second| clock.judge(Duration::from_secs(second)))
    }

    #[test]
    fn only_time_that_stays_back_is_a_restart() {
        assert_eq!(
            judged([5, 6, 4, 7, 0, 8, 8]),
            [Fresh, Fresh, Stale, Fresh, Stale, Fresh, Stale]
        );
        assert_eq!(judged([5, 6, 99, 7, 8, 9])[3..], [Stale, Stale, Fresh]);
        let restart = Restart(Duration::from_secs(9));
        assert_eq!(judged([8, 9, 1, 2, 3, 4])[2..], [Stale, Stale, restart, Fresh]);
        assert_eq!(judged([0, 0]), [Absent; 2]);
    }
}
