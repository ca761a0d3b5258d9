//! The functions of `include/pagelift.h`, which documents them.
//!
//! # Safety of every function
//! A pointer is null, or is valid for what the header says of it. The helpers in `boundary` check
//! for null before they follow one.
#![allow(
    missing_docs,
    clippy::missing_safety_doc,
    clippy::undocumented_unsafe_blocks,
    reason = "documented once"
)]

// Each module imports only from those above it.
mod boundary;

mod callbacks;

pub mod value;

pub mod engine;

pub mod input;

pub mod scan;

pub mod reader;

pub mod decompression;
