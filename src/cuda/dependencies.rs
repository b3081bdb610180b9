//! Finds the dependencies between the steps of a recording, from the buffers that each step reads
//! and writes.

use std::{collections::HashMap, sync::Arc};

use super::device::Step;

pub struct Dependencies {
    /// For each step, the earlier steps that it must wait for. A dependency that already follows
    /// from another dependency is left out.
    pub direct: Vec<Vec<usize>>,
    /// `follows[a][b]` is true if step `b` has always finished before step `a` starts.
    follows: Vec<Vec<bool>>,
}

#[derive(Default)]
struct Users {
    writer: Option<usize>,
    readers: Vec<usize>,
}

impl Dependencies {
    /// The end of a stage waits for all earlier steps. No launch waits for the end of a stage.
    pub fn of(steps: &[Step]) -> Self {
        let mut dependencies = Self { direct: Vec::new(), follows: Vec::new() };
        let mut users = HashMap::<_, Users>::new();
        for (index, step) in steps.iter().enumerate() {
            let Step::Launch(launch) = step else {
                dependencies.push((0..index).collect());
                continue;
            };
            let mut awaited = Vec::new();
            for (block, is_written) in launch.blocks_of_memory() {
                let Users { writer, readers } = users.entry(Arc::as_ptr(block)).or_default();
                awaited.extend(*writer);
                if is_written {
                    awaited.append(readers);
                    *writer = Some(index);
                } else {
                    readers.push(index);
                }
            }
            awaited.retain(|&other| other < index);
            dependencies.push(awaited);
        }
        dependencies
    }

    pub fn is_before(&self, earlier: usize, later: usize) -> bool {
        earlier < later && self.follows[later][earlier]
    }

    fn push(&mut self, mut awaited: Vec<usize>) {
        let (mut direct, mut follows) = (Vec::new(), vec![false; self.follows.len()]);
        awaited.sort_unstable();
        for other in awaited.into_iter().rev() {
            if !std::mem::replace(&mut follows[other], true) {
                direct.push(other);
                follows.iter_mut().zip(&self.follows[other]).for_each(|(ours, its)| *ours |= its);
            }
        }
        self.direct.push(direct);
        self.follows.push(follows);
    }
}
