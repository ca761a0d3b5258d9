//! Runs the program.

use std::process::{Command, Output};

use serde_json::Value;

use crate::support::device;

pub const SAMPLE: &str = "datasets/lineitem.parquet";

pub fn pagelift(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_pagelift")).args(arguments).output().unwrap()
}

pub fn on_device(arguments: &[&str]) -> Output {
    pagelift(&[arguments, &["--device", &device().to_string().to_uppercase()]].concat())
}

pub fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(output: &Output, code: i32, message: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(code)
            && stderr.contains(message)
            && !stderr.contains("panicked"),
        "{}: {stderr}",
        output.status
    );
}
