//! Picks the few scans that the HTML report of an evaluation shows.

const KEPT_SCANS: usize = 3;

/// Keeps the items with the lowest scores, in ascending order. On a tie, the earlier item wins.
pub struct Lowest<Score, Item>(Vec<(Score, Item)>);

impl<Score, Item> Default for Lowest<Score, Item> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Score: PartialOrd, Item> Lowest<Score, Item> {
    /// `make` is called only if the item is kept, because it copies a whole scan.
    pub fn offer(&mut self, score: Score, make: impl FnOnce() -> Item) {
        let place = self.0.partition_point(|(kept, _)| *kept <= score);
        if place < KEPT_SCANS {
            self.0.insert(place, (score, make()));
            self.0.truncate(KEPT_SCANS);
        }
    }

    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut Item> {
        self.0.iter_mut().map(|(_, item)| item)
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        self.0.into_iter().map(|(_, item)| item)
    }
}
