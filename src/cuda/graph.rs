//! Turns a recording into a CUDA graph, with a timing event at the start and end of each stage.
//!
//! The graph is built node by node. Stream capture is not used, because other CUDA calls in the
//! process could invalidate a capture.

use std::{ptr, sync::Arc, time::Duration};

use cudarc::driver::sys;

use super::{context::Context, dependencies::Dependencies, device::Step, driver::output};
use crate::sparse::Result;

pub struct Graph {
    executable: sys::CUgraphExec,
    /// A start event and an end event for each stage.
    events: Vec<sys::CUevent>,
    /// The steps keep the graph's buffers alive.
    steps: Vec<Step>,
    context: Arc<Context>,
}

// SAFETY: the driver lets a graph move between threads. `Graph` is not `Sync`, so only one thread
// uses it at a time.
unsafe impl Send for Graph {}

impl Graph {
    /// The buffers of `steps` must already have their memory, from `placement::place`.
    pub fn new(context: &Arc<Context>, steps: Vec<Step>, order: &Dependencies) -> Result<Self> {
        let driver = context.driver;
        let mut graph = Self {
            executable: ptr::null_mut(),
            events: Vec::new(),
            steps,
            context: context.clone(),
        };
        let _current = context.enter()?;
        // SAFETY: the context is current, and the executable stays valid after its template is
        // destroyed.
        unsafe {
            let template = output(|template| driver.create_graph(template, 0))?;
            let outcome = graph
                .add_nodes(template, order)
                .and_then(|()| driver.instantiate(&mut graph.executable, template, 0));
            driver.destroy_graph(template).and(outcome)?;
        }
        Ok(graph)
    }

    /// # Safety
    /// `template` must be an empty graph of the current context.
    unsafe fn add_nodes(&mut self, template: sys::CUgraph, order: &Dependencies) -> Result<()> {
        let driver = self.context.driver;
        let mut add_event = |after: &[sys::CUgraphNode]| {
            // SAFETY: the caller guarantees that `template` is a graph of the current context.
            unsafe {
                let event = output(|event| driver.create_event(event, 0))?;
                self.events.push(event);
                output(|node| {
                    driver.add_event_node(node, template, first_of(after), after.len(), event)
                })
            }
        };
        let mut node_of_step: Vec<sys::CUgraphNode> = Vec::new();
        let mut begins_stage = true;
        for (step, awaited) in self.steps.iter().zip(&order.direct) {
            let mut after: Vec<_> = awaited.iter().map(|&step| node_of_step[step]).collect();
            // A stage's timer starts as soon as its first kernel can start. The stage `network` can
            // therefore begin long before the stage `maps` ends.
            if begins_stage {
                after = vec![add_event(&after)?];
            }
            node_of_step.push(match step {
                // SAFETY: the caller guarantees that `template` is valid, and the driver copies the
                // launch's arguments.
                Step::Launch(launch) => output(|node| unsafe {
                    launch.submit(&self.context, |kernel| {
                        let first = first_of(&after);
                        driver.add_kernel_node(node, template, first, after.len(), kernel)
                    })
                })?,
                Step::EndOfStage(_) => add_event(&after)?,
            });
            begins_stage = matches!(step, Step::EndOfStage(_));
        }
        Ok(())
    }

    pub fn launch(&self) -> Result<()> {
        let current = self.context.enter()?;
        // SAFETY: each launch was checked when it was recorded, and `steps` keeps its memory alive.
        unsafe { self.context.driver.launch_graph(self.executable, current.stream) }
    }

    /// The time that each stage took in the latest launch, which must have finished. Stages may
    /// overlap. If a stage's timer failed, its time is zero.
    pub fn stage_times(&self) -> Vec<(&'static str, Duration)> {
        let _current = self.context.enter();
        let stages = self.steps.iter().filter_map(|step| match step {
            Step::EndOfStage(name) => Some(*name),
            Step::Launch(_) => None,
        });
        let time = |&[start, end]: &[sys::CUevent; 2]| {
            // SAFETY: the events live until `self` is dropped.
            let milliseconds = output(|to| unsafe { self.context.driver.elapsed(to, start, end) });
            Duration::try_from_secs_f32(milliseconds.unwrap_or_default() / 1e3).unwrap_or_default()
        };
        stages.zip(self.events.as_chunks().0.iter().map(time)).collect()
    }
}

/// The driver expects a null pointer for an empty list.
fn first_of(nodes: &[sys::CUgraphNode]) -> *const sys::CUgraphNode {
    if nodes.is_empty() { ptr::null() } else { nodes.as_ptr() }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: `self` owns the executable and the events, and `release` first waits for the GPU.
        self.context.release(|driver| unsafe {
            if !self.executable.is_null() {
                driver.destroy_executable(self.executable)?;
            }
            self.events.iter().try_for_each(|&event| driver.destroy_event(event))
        });
    }
}
