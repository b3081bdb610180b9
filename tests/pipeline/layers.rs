//! A module imports only from the rows below its own in the table of docs/development.md.

use std::{fs, path::Path};

/// The module names in each row's first cell, from the top.
fn rows() -> Vec<Vec<String>> {
    let page = fs::read_to_string("docs/development.md").unwrap();
    let cells = page.lines().filter(|line| line.starts_with("| `src/"));
    let names = |line: &str| {
        let paths = line.split('|').nth(1).unwrap().split("`src/").skip(1);
        paths.map(|path| path.split(['/', '.']).next().unwrap().into()).collect()
    };
    cells.map(names).collect()
}

/// Returns the module that each `crate::` path names, also inside braces.
fn imports(code: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut name) = (0, Some(String::new()));
        for letter in rest.chars() {
            if letter.is_alphanumeric() || letter == '_' {
                name.iter_mut().for_each(|name| name.push(letter));
                continue;
            }
            names.extend(name.take_if(|name| !name.is_empty()));
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (0, _) => break,
                (1, '{' | ',') => name = Some(String::new()),
                _ => {}
            }
        }
    }
    names
}

fn code_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| code_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn imports_run_one_way() {
    assert_eq!(imports("use crate::{a::{b, c},\n d};\ncrate::e::f()"), ["a", "d", "e"]);
    let rows = rows();
    for path in fs::read_dir("src").unwrap().map(|entry| entry.unwrap().path()) {
        let module = path.file_stem().unwrap().to_string_lossy().into_owned();
        // The programs are crates of their own, which the library cannot import.
        if ["lib", "main", "node"].contains(&module.as_str()) {
            continue;
        }
        let row = rows.iter().position(|row| row.contains(&module)).expect(&module);
        let code = code_of(&path);
        let code: Vec<_> = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for import in imports(&code.join("\n")) {
            let is_back_end = module == "sparse" && ["cpu", "cuda"].contains(&import.as_str());
            let is_below = rows[row + 1..].concat().contains(&import);
            assert!(import == module || is_below || is_back_end, "{module} imports {import}");
        }
    }
}
