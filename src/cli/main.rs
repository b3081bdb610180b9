//! The `sparseg` command.

mod bench;
mod models;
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
    Import(models::Import),
    Info(models::Info),
}

fn main() -> ExitCode {
    sparseg::program::run(|| match Command::parse() {
        Command::Segment(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Info(command) => command.run(),
    })
}
