//! The engine, and the readers that it makes.

mod builder;
mod choice;
mod conform;
mod cpu;
mod engine;
pub mod measure;
mod pipeline;
mod progress;
mod reader;
mod task;

pub use self::builder::ReadBuilder;
pub use self::choice::DeviceChoice;
pub use self::engine::{Engine, EngineBuilder, MemoryUsage};
pub use self::progress::Metrics;
pub use self::reader::Reader;
