//! The `sparseg` command.

mod bag_output;
mod bag_transforms;
mod bench;
mod check;
mod convert;
mod dataset_output;
mod disagreement;
mod eval;
mod file_output;
mod guard;
mod input;
mod map;
mod models;
mod output;
mod parameters;
mod picture_output;
mod ranking;
mod replay;
mod reports;
mod run_up;
mod segment;
mod truth;
mod view;
mod worst;

use std::ffi::OsString;

use clap::Parser;

pub(crate) use self::view::Viewer;

/// Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.
#[derive(Parser)]
#[command(name = "sparseg", version)]
enum Command {
    Segment(segment::Segment),
    View(view::View),
    Map(map::Map),
    Check(check::Check),
    Eval(eval::Eval),
    Merge(reports::Merge),
    Convert(convert::Convert),
    Bench(bench::Bench),
    /// Fine-tunes a model on your own labels, or trains a new one
    #[command(disable_help_flag = true)]
    Train(InPython),
    /// Scores, blends and packs models, and simulates scans
    #[command(disable_help_flag = true)]
    TrainTools(InPython),
    Import(models::Import),
    Info(models::Info),
}

/// The arguments of a command that is implemented in the Python package. That package handles the
/// command itself, so it gets here only from the plain Rust binary.
#[derive(clap::Args)]
struct InPython {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Runs the command with `arguments`, of which the first is the program's name, and returns the
/// exit status. Call it only once in a process, because it sets up the logging.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    run_with_viewer(arguments, None)
}

/// Like [`run`], with a viewer for the `view` command. Only the Python package has a viewer.
pub(crate) fn run_with_viewer(
    arguments: impl IntoIterator<Item = OsString>,
    viewer: Option<&mut dyn Viewer>,
) -> u8 {
    tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    let outcome = match Command::parse_from(arguments) {
        Command::Segment(command) => command.run(),
        Command::View(command) => command.run(viewer),
        Command::Map(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Eval(command) => command.run(),
        Command::Merge(command) => command.run(),
        Command::Convert(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Train(_) | Command::TrainTools(_) => Err(anyhow::anyhow!(
            "training needs the Python package; run `pip install \".[train]\"` in sparseg's \
             repository, and use the sparseg command that it installs"
        )),
        Command::Import(command) => command.run(),
        Command::Info(command) => command.run(),
    };
    match outcome {
        Ok(()) => 0,
        Err(why) => {
            eprintln!("error: {why}");
            1
        }
    }
}
