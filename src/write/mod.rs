//! Writes Parquet from batches on the device, as they come.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("copy.parquet");
//! let engine = pagelift::Engine::new()?;
//! let reader = engine.read(["datasets/lineitem.parquet"]).build()?;
//! let mut writer = engine.write(&path, reader.schema().clone()).build()?;
//! for batch in reader {
//!     writer.write(&batch?)?;
//! }
//! assert_eq!(writer.finish()?.files[0].rows, 6005);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each module imports only from those above it.
mod statistics;

mod chunk;

mod template;

mod plan;

mod workers;

mod spool;

mod spill;

mod footer;

mod file;

mod output;

mod scatter;

mod partitions;

mod dictionaries;

mod waves;

mod groups;

mod schedule;

mod writer;

mod builder;

pub use self::builder::WriteBuilder;
#[doc(hidden)]
pub use self::chunk::page_header;
pub use self::output::{Output, Written, WrittenFile};
#[doc(hidden)]
pub use self::plan::declare_type_orders;
#[doc(hidden)]
pub use self::template::{ColumnTemplate, Template};
pub use self::writer::Writer;
