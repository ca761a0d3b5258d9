//! The engine, and the readers that it makes.

mod advice;
pub mod arrays;
mod builder;
mod choice;
mod compression;
mod forecast;
mod instance;
pub mod measure;
mod metrics;
mod opening;
mod pipeline;
mod progress;
mod reader;
mod selecting;
mod slicer;
pub mod stored;
mod stream;
mod task;
mod whole_columns;

pub use self::builder::ReadBuilder;
pub use self::choice::DeviceChoice;
pub use self::instance::{Engine, EngineBuilder, MemoryUsage};
pub use self::metrics::Metrics;
pub use self::reader::Reader;
pub use self::stream::BatchStream;
