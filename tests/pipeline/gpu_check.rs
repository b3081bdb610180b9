//! `scripts/gpu-check`, with stubs in place of the programs that need a GPU.

use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use crate::common::Outcome;

/// A stub that writes the same labels on either device, and never says that it has compiled PTX.
const SPARSEG: &str = r#"[ "$1" != segment ] || printf 'same' >"$4""#;

fn write_stub(path: &Path, body: &str) -> Outcome {
    fs::write(path, format!("#!/bin/sh\n{body}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

fn output_of(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn it_leaves_the_clocks_alone_and_gives_one_archive_and_its_table_last() -> Outcome {
    let folder = tempfile::tempdir()?;
    let [bundle, files, tools, out] =
        ["bundle", "files", "tools", "out"].map(|name| folder.path().join(name));
    [&bundle, &files, &tools].into_iter().try_for_each(fs::create_dir)?;
    write_stub(&files.join("sparseg"), SPARSEG)?;
    for suite in ["engine", "golden", "pipeline"] {
        write_stub(&files.join(suite), "echo 1 passed\\; 0 failed")?;
    }
    write_stub(&tools.join("ncu"), r#"echo "$@""#)?;
    write_stub(&tools.join("compute-sanitizer"), "echo ERROR SUMMARY: 0 errors")?;
    let packed = bundle.join("files.tar.xz");
    output_of(Command::new("tar").arg("-cJf").arg(packed).arg("files").current_dir(&folder));

    let printed = output_of(
        Command::new("scripts/gpu-check")
            .env("SPARSEG_GPU_BUNDLE", &bundle)
            .env("OUT", &out)
            .env("PATH", format!("{}:{}", tools.display(), env::var("PATH")?)),
    );
    let returned = fs::read_dir(&out)?.map(|entry| Ok(entry?.file_name()));
    assert_eq!(returned.collect::<std::io::Result<Vec<_>>>()?, ["gpu-check.tar.gz"]);
    let read_log = |name: &str| {
        output_of(Command::new("tar").args(["-xOf", "gpu-check.tar.gz", name]).current_dir(&out))
    };
    let table = read_log("logs/table.txt");
    assert!(table.contains("against spconv") && printed.ends_with(&table), "{printed}");
    assert!(read_log("logs/profile.log").contains("--clock-control none"));
    let ptx_row = table.lines().find(|row| row.starts_with("labels from PTX")).unwrap();
    assert!(ptx_row.contains("FAILED") && ptx_row.contains("the PTX did not run"), "{ptx_row}");
    Ok(())
}
