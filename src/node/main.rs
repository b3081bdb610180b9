//! The ROS 2 node: one thread hears clouds, one labels the newest, and this one reports.

mod arguments;
mod diagnostics;
mod inbox;
mod input;
mod messages;
mod parameters;
mod worker;

use std::{
    panic,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use r2r::{Context, Node, QosProfile, diagnostic_msgs::msg::DiagnosticArray};
use sparseg::{
    Segmenter,
    config::NODE_NAME,
    program::{self, Failure},
};
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
    task, time,
};

use self::{
    arguments::Arguments, diagnostics::Monitor, inbox::Inbox, input::Input, worker::Worker,
};

const DIAGNOSTICS_PERIOD: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    program::run(|| runtime::Builder::new_current_thread().enable_all().build()?.block_on(run()))
}

async fn run() -> Result<(), Failure> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let arguments = Arguments::parse(std::env::args_os().skip(1))?;
    let mut node = Node::create(start_ros()?, NODE_NAME, "")?;
    let config = arguments.overrides.resolve(Some(&node.fully_qualified_name()?))?;
    let segmenter = Segmenter::new(&config)?;

    task::spawn(parameters::serve(&mut node, &config)?);
    let diagnostics =
        node.create_publisher::<DiagnosticArray>("/diagnostics", QosProfile::default())?;
    let clock = node.get_ros_clock();
    let (inbox, monitor) =
        (Arc::new(Inbox::default()), Monitor::new(&node.name()?, &config, &segmenter));
    let worker = Worker::new(&mut node, segmenter, monitor.clone())?;
    let input = Input::new(node, &arguments, monitor.clone())?;

    let mut threads = task::JoinSet::new();
    let (sender, receiver) = (inbox.clone(), inbox.clone());
    threads.spawn_blocking(move || input.run(&sender).map(Some));
    threads.spawn_blocking(move || worker.run(&receiver).map(|()| None));

    let mut ticks = time::interval(DIAGNOSTICS_PERIOD);
    ticks.set_missed_tick_behavior(time::MissedTickBehavior::Skip);
    let failed = loop {
        tokio::select! {
            _ = interrupt.recv() => break None,
            _ = terminate.recv() => break None,
            ended = threads.join_next() => break ended,
            _ = ticks.tick() => {
                let header = messages::header_now(&clock);
                let status = monitor.report(Instant::now());
                if let Err(error) = diagnostics.publish(&DiagnosticArray { header, status }) {
                    tracing::warn!("cannot publish /diagnostics: {error}");
                }
            }
        }
    };
    inbox.close();
    // The input hands its node back, so that the worker's publishers outlive the worker.
    let ended = threads.join_all().await;
    failed.transpose()?.into_iter().chain(ended).try_for_each(|outcome| outcome.map(drop))
}

/// r2r panics where rcl refuses the arguments.
fn start_ros() -> Result<Context, Failure> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let context = panic::catch_unwind(Context::create);
    panic::set_hook(hook);
    let refused = |panic: Box<dyn std::any::Any + Send>| {
        format!(
            "ROS refused the arguments or a parameter file: {}",
            panic.downcast_ref::<String>().map_or("", String::as_str)
        )
    };
    Ok(context.map_err(refused)??)
}
