//! Writes Parquet. `copy` gives a file to pagelift's writer if there is a device for it, and else to
//! `transcode`. There the `parquet` crate encodes values and gathers statistics; `pages` and `footer`
//! add what it leaves out, and take out what deployed readers refuse.

mod categories;
mod copy;
mod footer;
mod kept;
mod pages;
mod transcode;

pub use self::copy::{CRATE_WRITER, Original, device_writer};
pub use self::footer::finish_footer;
pub use self::kept::Part;
pub use self::transcode::{STEPS_PER_PAGE, row_bytes};
