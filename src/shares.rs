//! Splits the work on a long array into one share for each thread.

use rayon::prelude::*;

/// A shorter share is not worth the overhead of another thread.
const SHORTEST_SHARE: usize = 8192;

/// How many of `len` values each thread takes.
pub fn share_of(len: usize) -> usize {
    len.div_ceil(rayon::current_num_threads()).max(SHORTEST_SHARE)
}

/// A parallel `filter_map` over the indices of `rows`. It writes the values to the start of `rows`,
/// in order and without gaps, and returns their number.
pub fn fill_in_shares<T: Copy + Send>(
    rows: &mut [T],
    value_of: impl Fn(usize) -> Option<T> + Sync,
) -> usize {
    let share = share_of(rows.len());
    let fill = |(number, rows): (usize, &mut [T])| {
        let (first, mut count) = (number * share, 0);
        for index in first..first + rows.len() {
            if let Some(value) = value_of(index) {
                rows[count] = value;
                count += 1;
            }
        }
        first..first + count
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
            let kept = |row: usize| row.is_multiple_of(every).then_some(row);
            let mut rows = vec![0; len];
            let written = threads.install(|| fill_in_shares(&mut rows, kept));
            assert_eq!(rows[..written], Vec::from_iter((0..len).filter_map(kept)));
        }
    }
}
