//! The rows of an IPC record batch, as the batches of a read take them.

use std::ops::Range;
use std::sync::Arc;

use super::ipc::{IpcFile, Message};
use crate::rows::RowSet;

/// Consecutive rows of one record batch, which is decoded whole however few they are.
#[derive(Debug, Clone)]
pub struct MessageRows {
    pub file: Arc<IpcFile>,
    /// The file's, among those of the read.
    pub file_number: usize,
    pub message: Arc<Message>,
    /// The rows of the file before the message.
    pub first_row: u64,
    pub rows: Range<u64>,
    /// Of the whole message.
    pub wanted: Arc<RowSet>,
}

impl MessageRows {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    pub fn is_whole(&self) -> bool {
        self.len() == self.message.rows
    }

    /// Takes up to `rows` off the front. What is left starts with a wanted row, or is empty.
    pub(super) fn take(&mut self, rows: u64) -> Self {
        let front = self.rows.start..self.rows.start + rows.min(self.len());
        let next = self.wanted.within(front.end..self.rows.end).next();
        self.rows.start = next.map_or(self.rows.end, |next| next.start);
        Self { rows: front, ..self.clone() }
    }
}
