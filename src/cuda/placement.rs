//! Assigns memory to a recording's buffers. Buffers that are never in use at the same time share an
//! allocation.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use super::{
    buffer::Block, context::Context, dependencies::Dependencies, device::Step, memory::Allocation,
};
use crate::sparse::Result;

/// A block that needs memory.
struct Tenant<'a> {
    block: &'a Block,
    /// The indices of the steps that use the block, in ascending order.
    users: Vec<usize>,
    /// Whether the contents must be kept after the last step, as a result or for the next launch.
    stays: bool,
}

impl Tenant<'_> {
    fn is_gone_before(&self, next: &Self, order: &Dependencies) -> bool {
        let precedes_all = |&ours: &usize| next.users.iter().all(|&its| order.is_before(ours, its));
        !self.stays && next.block.constant.is_none() && self.users.iter().all(precedes_all)
    }
}

/// `results` are the blocks that the host reads after the last step.
pub fn place(
    context: &Arc<Context>,
    steps: &[Step],
    order: &Dependencies,
    results: &[&Arc<Block>],
) -> Result<()> {
    let mut unplaced = tenants(steps, results);
    // Place the largest blocks first, so that each later block fits into every existing allocation.
    unplaced.sort_by_key(|tenant| (Reverse(tenant.block.bytes), tenant.users[0]));
    let mut allocations: Vec<(Arc<Allocation>, Vec<Tenant>)> = Vec::new();
    for tenant in unplaced {
        let block = tenant.block;
        let is_apart = |other: &Tenant| {
            other.is_gone_before(&tenant, order) || tenant.is_gone_before(other, order)
        };
        let index = match allocations.iter().rposition(|(_, others)| others.iter().all(is_apart)) {
            Some(index) => index,
            None => {
                allocations.push((Arc::new(Allocation::new(context, block.bytes)?), Vec::new()));
                allocations.len() - 1
            }
        };
        let (memory, others) = &mut allocations[index];
        others.push(tenant);
        block.constant.iter().try_for_each(|bytes| memory.upload(bytes))?;
        block.memory.get_or_init(|| memory.clone());
    }
    Ok(())
}

fn tenants<'a>(steps: &'a [Step], results: &[&Arc<Block>]) -> Vec<Tenant<'a>> {
    let mut found = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        let Step::Launch(launch) = step else { continue };
        for (block, _) in launch.blocks_of_memory().filter(|(it, _)| it.memory.get().is_none()) {
            let stays = block.constant.is_some() || results.iter().any(|it| Arc::ptr_eq(it, block));
            let tenant = Tenant { block, users: Vec::new(), stays };
            found.entry(Arc::as_ptr(block)).or_insert(tenant).users.push(index);
        }
    }
    found.into_values().collect()
}
