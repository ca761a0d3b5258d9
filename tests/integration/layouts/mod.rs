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

/// The CPU, and the device that is tested.
fn devices() -> [String; 2] {
    ["cpu".into(), crate::support::device().to_string()]
}

#[track_caller]
fn succeed_on(device: &str, arguments: &[&str]) -> String {
    succeed(&[arguments, &["--device", device]].concat())
}

/// Whether a command's report says that the kernels have written all pages.
fn is_by_kernels(report: &str) -> bool {
    report.trim_end().ends_with(&format!("by pagelift on {}", devices()[1]))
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
