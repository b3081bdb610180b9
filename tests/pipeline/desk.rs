//! Runs the `sparseg` command in a folder of its own.

use std::{env, fs, process::Command};

use tempfile::TempDir;

use crate::{SMALL_MODEL, yard};

pub const POINTS: usize = 2000;

/// A folder with `scan.bin` in it.
pub struct Desk(pub TempDir);

pub struct Run {
    pub succeeded: bool,
    pub output: String,
    pub log: String,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        let points = [&[[f32::NAN; 4]][..], &yard(POINTS - 1, 5.0)].concat();
        fs::write(desk.0.path().join("scan.bin"), bytemuck::cast_slice(&points)).unwrap();
        fs::copy(SMALL_MODEL, desk.0.path().join("small.safetensors")).unwrap();
        desk
    }

    /// The line may begin with environment variables as `NAME=value`, as in a shell.
    pub fn run(&self, line: &str) -> Run {
        let program =
            env::var_os("SPARSEG_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_sparseg").into());
        let (variables, arguments) = line.split_once("sparseg ").unwrap();
        let result = Command::new(program)
            .envs(variables.split_whitespace().filter_map(|word| word.split_once('=')))
            .args(arguments.split(' '))
            .args(if line.contains("model:=") {
                &[][..]
            } else {
                &["-p", "model:=small.safetensors"]
            })
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(matches!(result.status.code(), Some(0..=2)), "{result:?}");
        Run {
            succeeded: result.status.success(),
            output: String::from_utf8(result.stdout).unwrap(),
            log: String::from_utf8(result.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn expect(&self, line: &str, succeeds: bool, words: &str) {
        let Run { succeeded, output, log } = self.run(line);
        assert!(
            succeeded == succeeds && log.contains(words) && output.is_empty(),
            "{line}:\n{log}"
        );
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}
