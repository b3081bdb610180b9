//! The ROS 2 node.
//!
//! Separate threads receive the clouds, label the newest one, run the map and the tracker, and
//! answer `ros2 param`. The main thread publishes the diagnostics and the log. So a busy thread
//! cannot stop the others from responding.

mod arguments;
mod clock;
mod diagnostics;
mod inbox;
mod incoming;
mod input;
mod logs;
mod parameters;
mod poses;
mod publishers;
mod subscription;
mod text;
mod worker;

use std::{panic, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use r2r::{Context, Node, QosProfile};
use sparseg::{
    Error,
    config::{Config, NODE_NAME, use_sim_time},
    io::ros::{DIAGNOSTIC_ARRAY, encode_statuses},
    pipeline::Pipeline,
    sparse,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    task, time,
};

use self::{
    arguments::Arguments, clock::Clock, diagnostics::Monitor, inbox::Inbox, input::Input,
    logs::Rosout,
};

const DIAGNOSTICS_PERIOD: Duration = Duration::from_secs(1);
/// The time that the last log messages get to reach their subscribers before the node exits.
const FLUSH_TIME: Duration = Duration::from_millis(300);
/// The exit status after a device failure. The launch file restarts the node after this status, but
/// not after status 1, which a bad parameter gives.
const DEVICE_FAILED: u8 = 3;
/// The exit status after a thread has panicked. It is Rust's usual one, and also causes a restart.
const CRASHED: u8 = 101;

fn main() -> ExitCode {
    run().inspect_err(|why| eprintln!("error: {why}")).unwrap_or(ExitCode::FAILURE)
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let arguments = Arguments::parse(std::env::args_os().skip(1))?;
    let (mut logs, _flushes_on_drop) = logs::start(arguments.log_level);
    let mut node = Node::create(start_ros()?, NODE_NAME, "")?;
    let name = node.fully_qualified_name()?;
    let pipeline = Pipeline::new(&Config::from_sources(&arguments.sources, Some(&name))?)?;
    let clock = if use_sim_time(&arguments.sources, &name)? {
        Clock::simulated(&mut node)?
    } else {
        Clock::SYSTEM
    };

    let inbox = Arc::new(Inbox::new());
    let rosout = Rosout::new(&mut node, arguments.has_rosout)?;
    let diagnostics =
        node.create_publisher_untyped("/diagnostics", DIAGNOSTIC_ARRAY, QosProfile::default())?;
    let monitor = Monitor::new(&name, &pipeline);
    let config = parameters::serve(&mut node, pipeline.settings(), clock.clone(), inbox.clone())?;
    let (labels, scene) = worker::workers(&mut node, pipeline, clock.clone(), monitor.clone())?;
    let input = Input::new(node, &arguments, config, monitor.clone())?;
    let report = || {
        let report = encode_statuses(&clock.header(), &monitor.report());
        if let Err(error) = report.and_then(|report| Ok(diagnostics.publish_raw(&report)?)) {
            tracing::warn!("cannot publish /diagnostics: {error}");
        }
    };

    let mut threads = task::JoinSet::new();
    let [for_input, for_labels, for_scene] = [(); 3].map(|()| inbox.clone());
    threads.spawn_blocking(move || input.run(&for_input).map(Some));
    threads.spawn_blocking(move || labels.run(&for_labels).map(|()| None));
    threads.spawn_blocking(move || scene.run(&for_scene).map(|()| None));

    let mut ticks = time::interval(DIAGNOSTICS_PERIOD);
    ticks.set_missed_tick_behavior(time::MissedTickBehavior::Skip);
    let failure = loop {
        tokio::select! {
            _ = interrupt.recv() => break None,
            _ = terminate.recv() => break None,
            Some(ended) = threads.join_next() => {
                break ended.map_err(anyhow::Error::from).and_then(|outcome| outcome).err();
            }
            Some(log) = logs.recv() => rosout.publish(log),
            _ = ticks.tick() => report(),
        }
    };
    if let Some(failure) = &failure {
        tracing::error!("{failure}");
        monitor.failed(failure.to_string());
        report();
        std::iter::from_fn(|| logs.try_recv().ok()).for_each(|log| rosout.publish(log));
        time::sleep(FLUSH_TIME).await;
    }
    inbox.close();
    // The input thread returns the node, so that the node stays alive while the workers publish.
    threads.join_all().await.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    Ok(failure.as_ref().map_or(ExitCode::SUCCESS, exit_status))
}

fn exit_status(failure: &anyhow::Error) -> ExitCode {
    if failure.is::<task::JoinError>() {
        CRASHED.into()
    } else if let Some(Error::Engine(sparse::Error::Device(_))) = failure.downcast_ref() {
        DEVICE_FAILED.into()
    } else {
        ExitCode::FAILURE
    }
}

/// Creates the ROS context. r2r panics if rcl rejects the arguments, so this turns that panic into
/// an error.
fn start_ros() -> Result<Context> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let context = panic::catch_unwind(Context::create);
    panic::set_hook(hook);
    let refused = |panic: Box<dyn std::any::Any + Send>| {
        let why = panic.downcast_ref::<String>().map_or("", String::as_str);
        anyhow!("ROS refused the arguments or a parameter file; see its message above ({why})")
    };
    Ok(context.map_err(refused)??)
}
