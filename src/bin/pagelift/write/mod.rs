//! Writes Parquet. The `parquet` crate encodes values and gathers statistics; `pages` and `footer`
//! add what it leaves out, and take out what deployed readers refuse.

mod categories;
mod footer;
mod pages;
mod transcode;

pub use self::footer::finish_footer;
pub use self::transcode::{Part, STEPS_PER_PAGE, row_bytes, transcode};
