//! A recording as a CUDA graph, with an event at the end of each stage.
//!
//! It is built node by node: other CUDA calls in the process could invalidate a stream capture.

use std::{ptr, sync::Arc, time::Duration};

use cudarc::driver::sys;

use super::{context::Context, dependencies::Dependencies, device::Step, driver::output};
use crate::sparse::Result;

pub struct Graph {
    executable: sys::CUgraphExec,
    /// One before each stage, and one after the last.
    events: Vec<sys::CUevent>,
    /// They hold the memory.
    steps: Vec<Step>,
    context: Arc<Context>,
}

// SAFETY: a graph may move between threads; it is not `Sync`, so only one uses it at a time.
unsafe impl Send for Graph {}

impl Graph {
    /// The buffers of `steps` must have been placed.
    pub fn new(context: &Arc<Context>, steps: Vec<Step>, order: &Dependencies) -> Result<Self> {
        let driver = context.driver;
        let mut graph = Self {
            executable: ptr::null_mut(),
            events: Vec::new(),
            steps,
            context: context.clone(),
        };
        context.stream()?;
        // SAFETY: the context is current, and the executable does not depend on its template.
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
    /// `template` is an empty graph of the current context.
    unsafe fn add_nodes(&mut self, template: sys::CUgraph, order: &Dependencies) -> Result<()> {
        let driver = self.context.driver;
        // The first node starts the clock, and each step is the node after its own number.
        let mut nodes: Vec<sys::CUgraphNode> = Vec::new();
        let steps = self.steps.iter().zip(order.direct.iter().map(Vec::as_slice));
        for (step, awaited) in [(&Step::EndOfStage(""), &[][..])].into_iter().chain(steps) {
            let awaited: Vec<_> = match awaited {
                [] => nodes.first().copied().into_iter().collect(),
                _ => awaited.iter().map(|step| nodes[step + 1]).collect(),
            };
            let (after, count) =
                (awaited.first().map_or(ptr::null(), |_| awaited.as_ptr()), awaited.len());
            // SAFETY: the caller's promise, and the driver copies a launch's arguments.
            let node = output(|node| unsafe {
                match step {
                    Step::Launch(launch) => launch.submit(&self.context, |parameters| {
                        driver.add_kernel_node(node, template, after, count, parameters)
                    }),
                    Step::EndOfStage(_) => {
                        let event = output(|event| driver.create_event(event, 0))?;
                        self.events.push(event);
                        driver.add_event_node(node, template, after, count, event)
                    }
                }
            })?;
            nodes.push(node);
        }
        Ok(())
    }

    pub fn launch(&self) -> Result<()> {
        // SAFETY: each launch was sound when it was recorded, and we hold its memory.
        unsafe { self.context.driver.launch_graph(self.executable, self.context.stream()?) }
    }

    /// Of the last launch, which must have finished. A stage whose timer failed takes no time.
    pub fn stage_times(&self) -> Vec<(&'static str, Duration)> {
        let stages = self.steps.iter().filter_map(|step| match step {
            Step::EndOfStage(name) => Some(*name),
            Step::Launch(_) => None,
        });
        let time = |ends: &[sys::CUevent]| {
            // SAFETY: the events are alive.
            let milliseconds =
                output(|to| unsafe { self.context.driver.elapsed(to, ends[0], ends[1]) });
            Duration::try_from_secs_f32(milliseconds.unwrap_or_default() / 1e3).unwrap_or_default()
        };
        stages.zip(self.events.windows(2).map(time)).collect()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: they are ours, and the GPU is done with them.
        self.context.release(|driver| unsafe {
            if !self.executable.is_null() {
                driver.destroy_executable(self.executable)?;
            }
            self.events.iter().try_for_each(|&event| driver.destroy_event(event))
        });
    }
}
