//! The thin horizontal layers of one cell, stored as the bits of an integer. The lowest bit is the
//! lowest layer.

pub type Layers = u128;

/// Morphological dilation: adds `by` layers above and below each run.
pub fn dilated(layers: Layers, by: u32) -> Layers {
    (0..by).fold(layers, |layers, _| layers | layers << 1 | layers >> 1)
}

/// Morphological closing: fills the gaps of up to twice `by` layers.
pub fn closed(layers: Layers, by: u32) -> Layers {
    if layers == 0 {
        return 0;
    }
    let between =
        (Layers::MAX >> layers.leading_zeros()) & (Layers::MAX << layers.trailing_zeros());
    layers | (!dilated(!dilated(layers, by), by) & between)
}

/// Each run of adjacent set layers, from the lowest up.
pub fn runs(mut layers: Layers) -> impl Iterator<Item = Layers> {
    std::iter::from_fn(move || {
        // Adding the lowest set bit carries through the lowest run, and so clears that run.
        let rest = layers & layers.wrapping_add(layers & layers.wrapping_neg());
        let run = layers & !rest;
        layers = rest;
        (run != 0).then_some(run)
    })
}

/// Whether `run` overlaps the `swept` layers at every shift of up to `error` layers up or down.
pub fn is_surely_met(run: Layers, swept: Layers, error: u32) -> bool {
    (0..=error).all(|shift| run << shift & swept != 0 && run >> shift & swept != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_gaps_are_closed_and_runs_come_one_by_one() {
        assert_eq!(closed(0b1000_0100_1000, 1), 0b1000_0111_1000);
        assert_eq!(Vec::from_iter(runs(0b111_0111_1011)), [0b11, 0b111_1000, 0b111_0000_0000]);
        assert_eq!(Vec::from_iter(runs(Layers::MAX)), [Layers::MAX]);
    }

    #[test]
    fn one_ray_meets_a_thick_run_but_a_thin_one_needs_a_band() {
        assert!(is_surely_met(0b0111_1100, 0b0001_0000, 2));
        assert!(!is_surely_met(0b0001_0000, 0b0001_0000, 2));
        assert!(is_surely_met(0b0001_0000, 0b0111_1100, 2));
    }
}
