//! Tasks for one launch, so that driver calls do not grow with the number of buffers.

use bytemuck::Pod;

use super::Stream;
use crate::abi::Kernel;
use crate::abi::Ptr;
use crate::abi::Tasks;
use crate::error::Result;

/// The host's side of a kernel's [`Tasks`].
#[derive(Debug)]
pub struct Table<T> {
    pub tasks: Vec<T>,
    first_blocks: Vec<u32>,
    blocks: u32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { tasks: Vec::new(), first_blocks: Vec::new(), blocks: 0 }
    }
}

impl<T: Pod> Table<T> {
    /// Adds a task that takes so many thread blocks, which may be none.
    pub fn push(&mut self, task: T, blocks: u64) {
        self.tasks.push(task);
        self.first_blocks.push(self.blocks);
        self.blocks += blocks as u32;
    }

    /// The thread blocks of all tasks.
    pub fn blocks(&self) -> u32 {
        self.blocks
    }

    /// Queues the table, for any launches before the stream's next wait.
    pub fn send(&self, stream: &Stream) -> Result<Tasks<T>> {
        let (tasks, first_blocks) = stream.send_temporary(&self.tasks, &self.first_blocks)?;
        Ok(Tasks { tasks, first_blocks, count: self.tasks.len() as u64 })
    }

    /// Returns where the tasks are on the device until the stream's next wait; null if no block runs.
    ///
    /// # Safety
    /// As for [`Stream::launch`], for every task.
    pub unsafe fn launch(&self, kernel: Kernel<Tasks<T>>, stream: &Stream) -> Result<Ptr<T>> {
        if self.blocks == 0 {
            return Ok(Ptr::NULL);
        }
        let args = self.send(stream)?;
        // SAFETY: the table is kept until the next wait, and the caller vouches for its tasks.
        unsafe { stream.launch(kernel, self.blocks, &args) }.map(|()| args.tasks)
    }

    /// Waits for all queued work, and returns the tasks as the kernel has left them.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn run(self, kernel: Kernel<Tasks<T>>, stream: &Stream) -> Result<Vec<T>> {
        // SAFETY: the caller vouches for the tasks.
        let tasks = unsafe { self.launch(kernel, stream) }?;
        if self.blocks == 0 {
            return Ok(self.tasks);
        }
        // SAFETY: `launch` has put this many tasks there, and there has been no wait since.
        unsafe { stream.fetch(tasks, self.tasks.len()) }
    }
}
