//! Recognises the folders of table formats. Those keep files that have been deleted or replaced, so
//! reading all of them would return rows that the table no longer has.

use std::fmt::Display;
use std::io;

/// The subfolder that a format keeps its log in, and what the names of the files there end with.
pub const LOGS: [Log; 3] = [
    Log { format: "a Delta Lake table", folder: "_delta_log", endings: &[""] },
    Log {
        format: "an Iceberg table",
        folder: "metadata",
        endings: &[".metadata.json", ".metadata.json.gz"],
    },
    Log { format: "a Hudi table", folder: ".hoodie", endings: &[""] },
];

#[derive(Debug, Clone, Copy)]
pub struct Log {
    format: &'static str,
    pub folder: &'static str,
    endings: &'static [&'static str],
}

impl Log {
    /// Fails if a file of this name, in the log's folder, shows `table` to be of the format.
    pub fn check(self, table: impl Display, name: &str) -> io::Result<()> {
        if !self.endings.iter().any(|ending| name.ends_with(ending)) {
            return Ok(());
        }
        let message = format!(
            "{table} is {}, whose folder also holds deleted rows; name its current files one by \
             one, as that format's own library lists them",
            self.format
        );
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }
}

/// Whether a table's own folder may be above a folder of this name.
pub fn may_be_inside_table(name: &str) -> bool {
    name == "data" || name.contains('=')
}
