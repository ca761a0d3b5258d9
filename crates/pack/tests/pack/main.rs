//! Runs on the CPU and on the emulator, or on the device that `PAGELIFT_DEVICE` names.

mod batches;
mod bytes;
mod cli;
mod damage;
mod large;
mod numbers;
mod plans;
mod stored;
mod support;
mod zfp;
