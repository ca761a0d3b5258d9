//! The launches of each operation.
//!
//! Every unsafe function here needs the spans that it is given to be valid, for that use, until its
//! stream has been synchronised.

pub mod chunks;
pub mod zfp;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of, bytes_of_mut};
use pagelift::internal::fault_of;
use pagelift::{DeviceSpan, Fault, StreamHandle};
use pagelift_device::{Device, Kernels, Stream};

use crate::abi::kernel::{self, pack_begin};
use crate::abi::{BeginArgs, Kernel, PackState, Ptr};
use crate::error::{Error, Result};
use crate::format::other_header;

/// Its sources are those that the core does not have.
pub static KERNELS: Kernels = pagelift_device::include_kernels!(kernel);

const SCRATCH_ALIGNMENT: u64 = 128;
/// What every operation needs of its scratch, wherever that starts.
pub const STATE_BYTES: u64 = 2 * SCRATCH_ALIGNMENT;
const _: () = assert!(size_of::<PackState>() as u64 <= SCRATCH_ALIGNMENT);

/// Loads the module of a kernel, and compiles it if it is not cached.
pub fn load<Args: Pod>(device: &dyn Device, kernel: Kernel<Args>) -> Result<()> {
    Ok(device.load(&KERNELS, kernel.id.module)?)
}

/// One operation on a stream.
///
/// # Safety of the unsafe methods
/// The stream, the scratch and every span or address are the device's, and stay valid until the
/// queued work has finished.
#[derive(Debug)]
pub struct Operation {
    device: Arc<dyn Device>,
    stream: Stream,
    state: Ptr<PackState>,
    /// The rest of the scratch, aligned.
    room: DeviceSpan,
}

impl Operation {
    /// `scratch` has at least [`STATE_BYTES`].
    pub unsafe fn new(
        device: &Arc<dyn Device>,
        scratch: DeviceSpan,
        stream: StreamHandle,
    ) -> Result<Self> {
        let state = scratch.address().next_multiple_of(SCRATCH_ALIGNMENT);
        let room = DeviceSpan::new(state + SCRATCH_ALIGNMENT, scratch.len() - STATE_BYTES);
        // SAFETY: the stream is the device's, and outlives the operation's work.
        let stream = unsafe { Stream::borrowed(device, stream) }?;
        Ok(Self { device: device.clone(), stream, state: Ptr::at(state), room })
    }

    /// Its module has been loaded.
    unsafe fn launch<Args: Pod>(
        &self,
        kernel: Kernel<Args>,
        blocks: u64,
        args: &Args,
    ) -> pagelift::Result<()> {
        match blocks {
            0 => Ok(()),
            // SAFETY: `Args` is this kernel's argument type, and its pointers outlive the
            // operation's work.
            _ => unsafe {
                Ok(self.device.launch(
                    kernel.id,
                    blocks as u32,
                    bytes_of(args),
                    self.stream.handle(),
                )?)
            },
        }
    }

    /// Comes first. It `writes` the header's first bits to `packed`, or else compares them.
    pub unsafe fn begin(
        &self,
        packed: u64,
        header: [u8; 32],
        header_bits: u32,
        writes: bool,
    ) -> Result<()> {
        let args = BeginArgs {
            container: Ptr::at(packed),
            state: self.state,
            header: bytemuck::cast(header),
            header_bits,
            writes: writes.into(),
        };
        // SAFETY: `packed` has room for a header, and the state is in the operation's scratch.
        Ok(unsafe { self.launch(pack_begin, 1, &args) }?)
    }

    pub fn state(&self) -> DeviceSpan {
        DeviceSpan::new(self.state.0, std::mem::offset_of!(PackState, costs) as u64)
    }

    /// Waits for the work, also if it was not `queued` in full, and returns the bytes that chunks
    /// have taken.
    pub unsafe fn finish(&self, queued: Result<()>) -> Result<u64> {
        let mut state = PackState::zeroed();
        // SAFETY: the scratch lasts until this wait, and so does `state`.
        let fetch = || unsafe {
            self.device.download(bytes_of_mut(&mut state), self.state.0, self.stream.handle())
        };
        let fetched = self.stream.settle(fetch);
        queued.and(fetched.map_err(Error::from))?;
        let chunk = state.chunk.into();
        match fault_of(state.fault) {
            None => Ok(state.chunk_bytes),
            Some(Fault::BadHeader) => Err(other_header()),
            Some(Fault::Truncated) => Err(Error::Truncated),
            Some(Fault::ChecksumMismatch) => Err(Error::ChecksumMismatch { chunk }),
            Some(Fault::BadArray) => Err(Error::NotFinite),
            Some(_) => Err(Error::Corrupt { chunk }),
        }
    }
}
