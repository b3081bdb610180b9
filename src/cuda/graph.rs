//! A recording as a CUDA graph, with an event between its stages.

use std::{ptr, sync::Arc, time::Duration};

use cudarc::driver::{result, sys};

use super::{
    context::{Allocation, Context},
    device::{Recording, Step},
};
use crate::sparse::Result;

/// Makes a recorded event a node of the graph, which is timed at every launch.
const EXTERNAL_EVENT: u32 = 1;

pub struct Graph {
    executable: sys::CUgraphExec,
    /// One before each stage, and one after the last.
    events: Vec<sys::CUevent>,
    stages: Vec<&'static str>,
    context: Arc<Context>,
    _memory: Vec<Arc<Allocation>>,
}

// SAFETY: a graph may move between threads; it is not `Sync`, so only one uses it at a time.
unsafe impl Send for Graph {}

impl Graph {
    pub fn new(context: &Arc<Context>, recording: Recording) -> Result<Self> {
        let Recording { steps, memory } = recording;
        let stages = steps.iter().filter_map(|step| match step {
            Step::EndOfStage(name) => Some(*name),
            Step::Launch(_) => None,
        });
        let mut graph = Self {
            executable: ptr::null_mut(),
            events: Vec::new(),
            stages: stages.collect(),
            context: context.clone(),
            _memory: memory,
        };
        let stream = context.stream()?;
        for _ in 0..=graph.stages.len() {
            graph.events.push(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?);
        }
        // SAFETY: the stream is the context's, the capture is ended whatever happens in it, and
        // the executable does not depend on the captured graph.
        unsafe {
            result::stream::begin_capture(
                stream,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            )?;
            let enqueued = graph.enqueue(&steps);
            let captured = result::stream::end_capture(stream)?;
            let executable = enqueued.and_then(|()| {
                Ok(result::graph::instantiate(captured, sys::CUgraphInstantiate_flags(0))?)
            });
            result::graph::destroy(captured)?;
            graph.executable = executable?;
        }
        Ok(graph)
    }

    fn enqueue(&self, steps: &[Step]) -> Result<()> {
        let stream = self.context.stream()?;
        let mut events = self.events.iter();
        let mut record_event = || {
            events.next().map_or(Ok(()), |&event| {
                // SAFETY: the events and the stream are alive.
                unsafe { sys::cuEventRecordWithFlags(event, stream, EXTERNAL_EVENT) }.result()
            })
        };
        record_event()?;
        steps.iter().try_for_each(|step| match step {
            // SAFETY: each launch was sound when it was recorded, and we hold its memory.
            Step::Launch(launch) => unsafe { launch.enqueue(&self.context) },
            Step::EndOfStage(_) => Ok(record_event()?),
        })
    }

    /// # Safety
    /// Buffers from before the recording are alive, and those taken during it have no other user.
    pub unsafe fn launch(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        Ok(unsafe { result::graph::launch(self.executable, self.context.stream()?) }?)
    }

    /// Of the last launch, which must have finished.
    pub fn stage_times(&self) -> Result<Vec<(&'static str, Duration)>> {
        let time = |(&name, ends): (&&'static str, &[sys::CUevent])| {
            // SAFETY: the events are alive.
            let milliseconds = unsafe { result::event::elapsed(ends[0], ends[1]) }?;
            Ok((name, Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default()))
        };
        self.stages.iter().zip(self.events.windows(2)).map(time).collect()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: they are ours, and the GPU is done with them.
        self.context.release(|| unsafe {
            if !self.executable.is_null() {
                result::graph::exec_destroy(self.executable)?;
            }
            self.events.iter().try_for_each(|&event| result::event::destroy(event))
        });
    }
}
