//! Gives a recording's buffers their memory. Those that are never in use together share it.

use std::{cmp::Reverse, collections::HashMap, ops::RangeInclusive, sync::Arc};

use super::{buffer::Block, context::Context, device::Step, memory::Allocation};
use crate::sparse::Result;

/// From the first step that uses a block to the last.
type Lifetime = RangeInclusive<usize>;

/// `results` are read after the last step.
pub fn place(context: &Arc<Context>, steps: &[Step], results: &[&Arc<Block>]) -> Result<()> {
    let mut unplaced = lifetimes(steps, results);
    // The largest first, so that any later block fits any allocation.
    unplaced.sort_by_key(|(block, lifetime)| (Reverse(block.bytes), *lifetime.start()));
    let mut allocations: Vec<(Arc<Allocation>, Vec<Lifetime>)> = Vec::new();
    for (block, lifetime) in unplaced {
        let is_apart =
            |other: &Lifetime| other.end() < lifetime.start() || lifetime.end() < other.start();
        let index = match allocations.iter().rposition(|(_, users)| users.iter().all(is_apart)) {
            Some(index) => index,
            None => {
                allocations.push((Arc::new(Allocation::new(context, block.bytes)?), Vec::new()));
                allocations.len() - 1
            }
        };
        let (memory, users) = &mut allocations[index];
        users.push(lifetime);
        block.constant.iter().try_for_each(|bytes| memory.upload(bytes))?;
        block.memory.get_or_init(|| memory.clone());
    }
    Ok(())
}

fn lifetimes<'a>(steps: &'a [Step], results: &[&'a Arc<Block>]) -> Vec<(&'a Block, Lifetime)> {
    let launches = steps.iter().enumerate().filter_map(|(index, step)| match step {
        Step::Launch(launch) => Some(launch.blocks_of_memory().map(move |block| (index, block))),
        Step::EndOfStage(_) => None,
    });
    let uses = launches.flatten().chain(results.iter().map(|&block| (steps.len(), block)));
    let mut found = HashMap::<_, (&Block, Lifetime)>::new();
    for (step, block) in uses.filter(|(_, block)| block.memory.get().is_none()) {
        let (_, lifetime) = found.entry(Arc::as_ptr(block)).or_insert((block, step..=step));
        *lifetime =
            if block.constant.is_some() { 0..=steps.len() } else { *lifetime.start()..=step };
    }
    found.into_values().collect()
}
