//! This crate's kernels, as a device loads them.

use pagelift_device::Kernels;

use crate::abi::kernel;

#[allow(missing_docs)]
pub static KERNELS: Kernels = Kernels {
    common: &[kernel::deliver_parcel.id, kernel::describe_buffers.id],
    #[cfg(feature = "precompiled")]
    binaries: include!(concat!(env!("OUT_DIR"), "/binaries.rs")),
    ..pagelift_device::include_kernels!(kernel)
};

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use std::sync::Arc;

    use bytemuck::Zeroable;
    use pagelift_device::emulator::Emulator;
    use pagelift_device::{Device, Result, Stream, Table};

    use crate::abi::arrow::{CopyKind, CopyTask};
    use crate::abi::kernel::copy_ranges;

    /// Adds to `count` four-byte offsets, `skew` bytes into 64 that are followed by another buffer.
    fn shift(skew: usize, count: u32) -> Result<()> {
        let device: Arc<dyn Device> = Arc::new(Emulator::new(&super::KERNELS, 0, None)?);
        let stream = Stream::new(&device)?;
        let memory = stream.allocate(192)?;
        memory.subdivide(&[0..64, 64 + stream.guard_bytes()..192]);
        let (offsets, mut table) = (memory.ptr().add(skew), Table::default());
        let task =
            CopyTask { from: offsets, to: offsets, count: count.into(), ..Zeroable::zeroed() };
        table.push(CopyTask { kind: CopyKind::Offsets, shift: 1, ..task }, 1);
        // SAFETY: the emulator stops a bad access before it happens.
        unsafe { table.run(copy_ranges, &stream) }.map(drop)
    }

    #[test]
    fn the_emulator_stops_stray_and_misaligned_accesses() {
        shift(0, 16).unwrap();
        assert!(shift(0, 17).unwrap_err().to_string().contains("thread 16: an access of 4 bytes"));
        shift(128, 16).unwrap();
        assert!(shift(128, 17).unwrap_err().to_string().contains("out of bounds"));
        assert!(shift(2, 1).unwrap_err().to_string().contains("misaligned"));
    }
}
