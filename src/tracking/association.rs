//! Greedy nearest-neighbour association.

/// For each detection, the index of the track that it continues. `cost` takes the indices of a
/// track and a detection, and returns `None` if they cannot be the same object.
pub fn associate(
    old: usize,
    new: usize,
    cost: impl Fn(usize, usize) -> Option<f64>,
) -> Vec<Option<usize>> {
    let all = (0..old).flat_map(|old| (0..new).map(move |new| (old, new)));
    let mut pairs: Vec<_> =
        all.filter_map(|(old, new)| Some((cost(old, new)?, old, new))).collect();
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut matches, mut is_taken) = (vec![None; new], vec![false; old]);
    for (_, old, new) in pairs {
        if matches[new].is_none() && !is_taken[old] {
            matches[new] = Some(old);
            is_taken[old] = true;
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
        assert_eq!(associate(2, 3, |old, new| costs[old][new]), [Some(1), Some(0), None]);
    }
}
