//! `inspect`, `rewrite`, `generate` and `sweep`.

mod generate;
mod inspect;
mod rewrite;
mod sweep;

use std::path::Path;

use serde_json::Value;

use crate::program::{json, pagelift};

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[track_caller]
fn succeed(arguments: &[&str]) -> String {
    let output = pagelift(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn inspect(path: &Path, more: &[&str]) -> Value {
    json(&pagelift(&[&["inspect", text(path), "--json"], more].concat()))
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
