//! Sums class probabilities into the few categories that the map and the tracker tell apart.

use rayon::prelude::*;

use super::Semantics;
use crate::{
    cloud::UNLABELLED,
    model::{Class, ClassGroup},
    sparse::scan::CLASS_BLOCK,
};

/// A probability of one half, in 255ths. A category above this outweighs all others together.
pub const HALF: u8 = 127;

/// The class groups, with the movable group split into vehicles and humans.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Ground,
    Static,
    Vehicle,
    /// People, riders, two-wheelers, and any movable class that is not a known vehicle.
    Human,
    Noise,
}

/// Each class's category.
#[derive(Debug, Clone, PartialEq)]
pub struct Categories {
    of_class: Vec<Category>,
    /// For each block of a distribution, four byte masks. They select the ground, vehicle, human
    /// and noise classes.
    masks: Vec<[u64; 4]>,
}

/// The probability of each category, in 255ths. The remainder belongs to the static category.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probabilities {
    /// The most likely class of the winning category, or `UNLABELLED` for a point outside `range`.
    /// If no category has a majority, it is the most likely class of all.
    pub class: u8,
    pub ground: u8,
    pub vehicle: u8,
    pub human: u8,
    pub noise: u8,
}

impl Probabilities {
    pub const NONE: Self = Self { class: UNLABELLED, ground: 0, vehicle: 0, human: 0, noise: 0 };

    pub fn is_ground(self) -> bool {
        self.ground > HALF
    }

    pub fn is_noise(self) -> bool {
        self.noise > HALF
    }

    pub fn is_movable(self) -> bool {
        self.vehicle.saturating_add(self.human) > HALF
    }

    pub fn category(self) -> Category {
        if self.is_movable() {
            if self.human >= self.vehicle { Category::Human } else { Category::Vehicle }
        } else if self.is_ground() {
            Category::Ground
        } else if self.is_noise() {
            Category::Noise
        } else {
            Category::Static
        }
    }
}

impl Categories {
    pub fn new(classes: &[Class], groups: &[ClassGroup]) -> Self {
        let category = |(class, group): (&Class, &ClassGroup)| match group {
            ClassGroup::Ground => Category::Ground,
            ClassGroup::Static => Category::Static,
            ClassGroup::Movable if class.is_vehicle() => Category::Vehicle,
            ClassGroup::Movable => Category::Human,
            ClassGroup::Noise => Category::Noise,
        };
        let of_class: Vec<_> = classes.iter().zip(groups).map(category).collect();
        let masks = of_class.chunks(CLASS_BLOCK).map(|block| {
            [Category::Ground, Category::Vehicle, Category::Human, Category::Noise].map(|wanted| {
                let bytes = block.iter().map(|&category| if category == wanted { 0xff } else { 0 });
                bytes.rev().fold(0, |mask, byte| mask << 8 | byte)
            })
        });
        Self { masks: masks.collect(), of_class }
    }

    /// The category of `class`. An unlabelled point counts as static.
    pub fn of(&self, class: u8) -> Category {
        self.of_class.get(usize::from(class)).copied().unwrap_or(Category::Static)
    }

    /// Gives each point the summed probability of each category.
    pub fn of_points(&self, semantics: &Semantics) -> Vec<Probabilities> {
        let voxels = semantics.distributions.par_chunks_exact(self.pitch()).zip(&semantics.labels);
        let of_voxel: Vec<_> = voxels
            .map(|(distribution, label)| self.probabilities(distribution, label.class))
            .collect();
        let of_point = |&voxel: &u32| *of_voxel.get(voxel as usize).unwrap_or(&Probabilities::NONE);
        semantics.voxel_of_point.par_iter().map(of_point).collect()
    }

    /// The size of one voxel's distribution, in bytes.
    pub(super) fn pitch(&self) -> usize {
        self.masks.len() * CLASS_BLOCK
    }

    /// The probabilities of a voxel whose most likely class is `top`.
    fn probabilities(&self, distribution: &[u8], top: u8) -> Probabilities {
        let [ground, vehicle, human, noise] = self.sums(distribution);
        let probabilities = Probabilities { class: top, ground, vehicle, human, noise };
        let category = probabilities.category();
        if category == Category::Static || category == self.of(top) {
            return probabilities;
        }
        let classes =
            (0..=u8::MAX).zip(distribution).filter(|&(class, _)| self.of(class) == category);
        let likeliest = classes.max_by_key(|&(_, share)| share);
        Probabilities { class: likeliest.map_or(top, |(class, _)| class), ..probabilities }
    }

    /// The summed probabilities of the ground, vehicle, human and noise classes, in 255ths.
    #[inline(always)]
    pub(super) fn sums(&self, distribution: &[u8]) -> [u8; 4] {
        const EVEN_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
        const ADD_QUARTERS: u64 = 0x0001_0001_0001_0001;
        // Each sum is a `u64` that holds four 16-bit partial sums. The final multiplication adds
        // them up in the top 16 bits.
        let mut quarters = [0; 4];
        for (block, masks) in distribution.as_chunks().0.iter().zip(&self.masks) {
            for (sum, mask) in quarters.iter_mut().zip(masks) {
                let bytes = u64::from_le_bytes(*block) & mask;
                *sum += (bytes & EVEN_BYTES) + (bytes >> 8 & EVEN_BYTES);
            }
        }
        quarters.map(|sum: u64| (sum.wrapping_mul(ADD_QUARTERS) >> 48).min(255) as u8)
    }
}
