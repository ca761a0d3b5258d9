//! The engine, and the readers that it makes.

pub mod arrays;
mod builder;
mod cancel;
mod choice;
mod cpu;
mod cpu_keys;
mod engine;
pub mod measure;
mod metrics;
mod picking;
mod pipeline;
mod progress;
mod reader;
pub mod stored;
mod stream;
mod task;

pub use self::builder::ReadBuilder;
pub use self::cancel::Cancellation;
pub use self::choice::DeviceChoice;
pub use self::engine::{Engine, EngineBuilder, MemoryUsage};
pub use self::metrics::Metrics;
pub use self::reader::Reader;
pub use self::stream::BatchStream;
