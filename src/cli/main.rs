//! The `sparseg` command.

mod bench;
mod output;
mod parameters;
mod segment;

use std::process::ExitCode;

use clap::Parser;

/// Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.
#[derive(Parser)]
#[command(name = "sparseg", version)]
enum Command {
    Segment(segment::Segment),
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    sparseg::program::run(|| match Command::parse() {
        Command::Segment(command) => command.run(),
        Command::Bench(command) => command.run(),
    })
}
