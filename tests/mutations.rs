//! A short, seeded version of `scripts/fuzz`. This test is a separate program, because it limits
//! the memory of every thread.

mod common;
#[path = "../fuzz/parsers.rs"]
mod parsers;

use std::{fs, panic};

use common::{Outcome, Random};

const MUTANTS: u64 = 300;
const EXTREMES: [&[u8]; 6] =
    [&[0; 4], &[0xff; 4], &[0xff, 0xff, 0xff, 0x1f], &[0, 0, 0x80, 0x7f], b"9999999999", b"-1e308"];

fn mutate(seed: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..=random.below(3) {
        let (at, extreme) =
            (random.below(bytes.len() as u32) as usize, EXTREMES[random.below(6) as usize]);
        match random.below(8) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.splice(at..at, extreme.iter().copied())),
            2..5 => bytes[at] ^= 1 << random.below(8),
            _ => bytes[at..].iter_mut().zip(extreme).for_each(|(to, from)| *to = *from),
        }
    }
    bytes
}

#[test]
fn no_mutant_of_a_seed_brings_a_parser_down() -> Outcome {
    for entry in fs::read_dir("fuzz/seeds")? {
        let path = entry?.path();
        let (kind, seed) = (path.extension().unwrap().to_str().unwrap(), fs::read(&path)?);
        // Files that the fuzzer once failed on are kept as seeds, and are refused.
        let is_sound = !path.to_string_lossy().contains("refused");
        assert_eq!(parsers::parse(kind, &seed).is_ok(), is_sound, "{}", path.display());
        for number in 0..MUTANTS {
            let mutant = mutate(&seed, &mut Random(number));
            let survived = panic::catch_unwind(|| drop(parsers::parse(kind, &mutant)));
            assert!(survived.is_ok(), "mutant {number} of {}", path.display());
        }
    }
    Ok(())
}
