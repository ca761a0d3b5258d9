//! Gathers the rows of batches into row groups, and says which file each belongs to.

use std::collections::{BTreeMap, VecDeque};

use super::output::Destination;
use super::scatter::Rows;

/// A partition's rows wait for no more than this of later batches, as Arrow. They keep alive all
/// rows that share their memory, so this and not their own size bounds what is held back.
const MAX_WAITING_BYTES: u64 = 1 << 30;
/// Many readers count a row group's rows in 32 bits.
pub const MAX_GROUP_ROWS: u64 = i32::MAX as u64;

#[derive(Debug, Clone, Default)]
pub struct GroupLimits {
    pub rows: u64,
    /// As Arrow.
    pub bytes: u64,
    pub file_rows: u64,
    /// The rows of the next row groups, in place of `rows` and `bytes`.
    pub first_groups: VecDeque<u64>,
}

pub struct RowGroup {
    pub destination: Destination,
    pub parts: Vec<Rows>,
    /// Whether its destination has all its rows with these.
    pub is_last: bool,
}

/// The rows of a subfolder that are in no row group yet.
#[derive(Default)]
struct Waiting {
    parts: Vec<Rows>,
    rows: u64,
    bytes: f64,
    /// The rows of its earlier row groups.
    earlier_rows: u64,
    /// The grouper's `added_bytes` once its first part had come.
    since: Option<u64>,
}

#[derive(Default)]
pub struct Grouper {
    limits: GroupLimits,
    /// The rows of a row group, where the caller has set the limits aside.
    pub resized_rows: Option<u64>,
    waiting: BTreeMap<String, Waiting>,
    /// The size of all batches so far, as Arrow.
    added_bytes: u64,
    /// The row groups that have all their rows, which its owner takes.
    pub complete: Vec<RowGroup>,
}

impl Grouper {
    pub fn new(limits: GroupLimits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Adds a batch of so many bytes, whose rows have been dealt to these subfolders.
    pub fn add(&mut self, batch_bytes: u64, dealt: Vec<(String, Rows)>) {
        self.added_bytes += batch_bytes;
        for (subfolder, rows) in dealt {
            self.add_rows(&subfolder, rows);
        }
        if self.waiting.len() > 1 {
            let added_bytes = self.added_bytes;
            self.end_groups(|since| added_bytes - since > MAX_WAITING_BYTES);
        }
    }

    fn add_rows(&mut self, subfolder: &str, (batch, mut rows): Rows) {
        let row_bytes = batch.size_bytes() as f64 / batch.num_rows.max(1) as f64;
        while !rows.is_empty() {
            let GroupLimits { rows: usual_rows, bytes, file_rows, .. } = self.limits;
            let given = self.resized_rows.or(self.limits.first_groups.front().copied());
            let (max_rows, max_bytes) = given.map_or((usual_rows, bytes), |rows| (rows, u64::MAX));
            let own = self.waiting.entry(subfolder.into()).or_default();
            let by_rows = max_rows.min(file_rows - own.earlier_rows % file_rows) - own.rows;
            let by_bytes = (max_bytes as f64 - own.bytes) / row_bytes.max(1.0);
            let room = by_rows.min((by_bytes as u64).max(1));
            let count = room.min(rows.end - rows.start);
            own.parts.push((batch.clone(), rows.start..rows.start + count));
            (own.rows, own.bytes) = (own.rows + count, own.bytes + count as f64 * row_bytes);
            own.since.get_or_insert(self.added_bytes);
            rows.start += count;
            if count == room {
                self.limits.first_groups.pop_front();
                self.complete.push(own.end_group(subfolder, file_rows));
            }
        }
    }

    /// Makes row groups of all rows that are waiting.
    pub fn flush(&mut self) {
        self.end_groups(|_| true);
    }

    /// `is_due` is given each subfolder's `since`.
    fn end_groups(&mut self, is_due: impl Fn(u64) -> bool) {
        let due = self.waiting.iter_mut().filter(|(_, own)| own.since.is_some_and(&is_due));
        let file_rows = self.limits.file_rows;
        self.complete.extend(due.map(|(subfolder, own)| own.end_group(subfolder, file_rows)));
    }
}

impl Waiting {
    fn end_group(&mut self, subfolder: &str, file_rows: u64) -> RowGroup {
        let destination =
            Destination { subfolder: subfolder.into(), number: self.earlier_rows / file_rows };
        let earlier_rows = self.earlier_rows + self.rows;
        let parts = std::mem::replace(self, Self { earlier_rows, ..Self::default() }).parts;
        RowGroup { destination, parts, is_last: earlier_rows.is_multiple_of(file_rows) }
    }
}
