//! The `sparseg` command.

fn main() -> std::process::ExitCode {
    sparseg::cli::run(std::env::args_os()).into()
}
