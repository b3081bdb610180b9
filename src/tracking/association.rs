//! Greedy nearest-neighbour association.

/// For each detection, the index of the track that it continues. `cost` takes the indices of a
/// track and a detection, and returns `None` if they cannot be the same object.
pub fn associate(
    track_count: usize,
    detection_count: usize,
    cost: impl Fn(usize, usize) -> Option<f64>,
) -> Vec<Option<usize>> {
    let all = (0..track_count)
        .flat_map(|track| (0..detection_count).map(move |detection| (track, detection)));
    let mut pairs: Vec<_> = all
        .filter_map(|(track, detection)| Some((cost(track, detection)?, track, detection)))
        .collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut matches = vec![None; detection_count];
    let mut is_taken = vec![false; track_count];
    for (_, track, detection) in pairs {
        if matches[detection].is_none() && !is_taken[track] {
            matches[detection] = Some(track);
            is_taken[track] = true;
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheapest_pair_goes_first_and_each_track_is_taken_once() {
        let costs = [[Some(2.0), Some(1.0), None], [Some(3.0), Some(4.0), None]];
        assert_eq!(
            associate(2, 3, |track, detection| costs[track][detection]),
            [Some(1), Some(0), None]
        );
    }
}
