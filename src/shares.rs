//! Work on a long array, in one share for each thread.

use std::ops::Range;

use rayon::prelude::*;

/// Less work than this is not worth another thread.
const SHORTEST_SHARE: usize = 8192;

/// How many of `len` values each thread takes.
pub fn share_of(len: usize) -> usize {
    len.div_ceil(rayon::current_num_threads()).max(SHORTEST_SHARE)
}

/// Each share of `rows` takes as many values as are given for it, and the shares then close up.
/// Returns how many rows were written.
pub fn fill_in_shares<T: Copy + Send, Values: Iterator<Item = T>>(
    rows: &mut [T],
    values_of: impl Fn(Range<usize>) -> Values + Sync,
) -> usize {
    let share = share_of(rows.len());
    let fill = |(index, rows): (usize, &mut [T])| {
        let first = index * share;
        let values = values_of(first..first + rows.len());
        first..first + rows.iter_mut().zip(values).map(|(row, value)| *row = value).count()
    };
    let filled: Vec<_> = rows.par_chunks_mut(share).enumerate().map(fill).collect();
    let mut written = 0;
    for part in filled {
        if part.start > written {
            rows.copy_within(part.clone(), written);
        }
        written += part.len();
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_close_up_as_one_filter_would_leave_them() {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        for (len, every) in [(0, 1), (5, 2), (30_000, 1), (30_001, 7), (30_000, 20_000)] {
            let kept = |share: Range<usize>| share.filter(move |row| row % every == 0);
            let mut rows = vec![0; len];
            let written = threads.install(|| fill_in_shares(&mut rows, kept));
            assert_eq!(rows[..written], Vec::from_iter(kept(0..len)));
        }
    }
}
