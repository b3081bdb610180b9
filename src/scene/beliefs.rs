//! What the network believes of a point, summed over the classes of each kind.

use crate::{
    cloud::UNLABELLED,
    model::{Class, ClassGroup},
    sparse::scan::CLASS_BLOCK,
};

/// In 255ths. A kind with more than this outweighs all others together.
pub const HALF: u8 = 127;

/// The class groups, with the movable one split by size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ground,
    Static,
    Vehicle,
    /// People, riders, two-wheelers, and any movable class that we do not know.
    Human,
}

/// Each class's kind.
#[derive(Debug, Clone)]
pub struct Kinds {
    of_class: Vec<Kind>,
    /// For each block of a distribution, the bytes of the ground, vehicle and human classes.
    masks: Vec<[u64; 3]>,
}

/// Probabilities are in 255ths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Belief {
    /// The likeliest class of the prevailing kind, or `UNLABELLED` outside `range`.
    pub class: u8,
    pub ground: u8,
    pub vehicle: u8,
    pub human: u8,
}

impl Belief {
    pub const NONE: Self = Self { class: UNLABELLED, ground: 0, vehicle: 0, human: 0 };

    pub fn is_ground(self) -> bool {
        self.ground > HALF
    }

    pub fn is_movable(self) -> bool {
        self.vehicle.saturating_add(self.human) > HALF
    }

    pub fn kind(self) -> Kind {
        match self.is_movable() {
            true if self.human >= self.vehicle => Kind::Human,
            true => Kind::Vehicle,
            false if self.is_ground() => Kind::Ground,
            false => Kind::Static,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub position: [f32; 3],
    pub belief: Belief,
}

/// The returns of one lidar.
#[derive(Default)]
pub struct Sweep {
    pub input: usize,
    /// Where the lidar is.
    pub origin: [f32; 3],
    pub points: Vec<Point>,
}

impl Kinds {
    pub fn new(classes: &[Class], groups: &[ClassGroup]) -> Self {
        let kind = |(class, group): (&Class, &ClassGroup)| match group {
            ClassGroup::Ground => Kind::Ground,
            ClassGroup::Static => Kind::Static,
            ClassGroup::Movable if class.is_vehicle() => Kind::Vehicle,
            ClassGroup::Movable => Kind::Human,
        };
        let of_class: Vec<_> = classes.iter().zip(groups).map(kind).collect();
        let masks = of_class.chunks(CLASS_BLOCK).map(|block| {
            [Kind::Ground, Kind::Vehicle, Kind::Human].map(|wanted| {
                let bytes = block.iter().map(|&kind| if kind == wanted { 0xff } else { 0 });
                bytes.rev().fold(0, |mask, byte| mask << 8 | byte)
            })
        });
        Self { masks: masks.collect(), of_class }
    }

    /// Static for no class.
    pub fn of(&self, class: u8) -> Kind {
        self.of_class.get(usize::from(class)).copied().unwrap_or(Kind::Static)
    }

    /// The bytes of one voxel's distribution.
    pub fn pitch(&self) -> usize {
        self.masks.len() * CLASS_BLOCK
    }

    /// Of a voxel whose likeliest class is `top`.
    pub fn belief(&self, distribution: &[u8], top: u8) -> Belief {
        let [ground, vehicle, human] = self.sums(distribution);
        let belief = Belief { class: top, ground, vehicle, human };
        let kind = belief.kind();
        if kind == Kind::Static || kind == self.of(top) {
            return belief;
        }
        let classes = (0..=u8::MAX).zip(distribution).filter(|&(class, _)| self.of(class) == kind);
        let likeliest = classes.max_by_key(|&(_, share)| share);
        Belief { class: likeliest.map_or(top, |(class, _)| class), ..belief }
    }

    /// Of the ground, vehicle and human classes.
    #[inline(always)]
    pub(super) fn sums(&self, distribution: &[u8]) -> [u8; 3] {
        const EVEN_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
        const ADD_QUARTERS: u64 = 0x0001_0001_0001_0001;
        let mut quarters = [0; 3];
        for (block, masks) in distribution.as_chunks().0.iter().zip(&self.masks) {
            for (sum, mask) in quarters.iter_mut().zip(masks) {
                let bytes = u64::from_le_bytes(*block) & mask;
                *sum += (bytes & EVEN_BYTES) + (bytes >> 8 & EVEN_BYTES);
            }
        }
        quarters.map(|sum: u64| (sum.wrapping_mul(ADD_QUARTERS) >> 48).min(255) as u8)
    }
}
