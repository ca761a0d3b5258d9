//! Arrow IPC files and streams, Feather included: their messages, and the buffers in those.

mod arrays;
mod file;
mod message;

pub use self::arrays::{ArrayPlan, BufferPlan, Compression};
pub use self::file::{Dictionary, IpcFile, is_ipc};
pub use self::message::Message;
