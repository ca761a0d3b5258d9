//! Runs on the emulator, or on the device that `PAGELIFT_DEVICE` names.

mod cli;
mod codec;
mod corpus;
mod cuda;
mod datasets;
mod embed;
mod filter;
mod ipc;
mod large;
mod layouts;
mod nvrtc;
mod program;
mod read;
mod support;
mod write;
