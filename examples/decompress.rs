//! Decompresses a batch of zstd buffers from device memory to device memory.
//!
//!     cargo run --example decompress

use std::error::Error;

use pagelift::{Codec, Engine, StreamHandle};

fn main() -> Result<(), Box<dyn Error>> {
    let engine = Engine::new()?;
    let text = "to be or not to be, ".repeat(1000);
    let good = zstd::encode_all(text.as_bytes(), 3)?;
    let inputs = [engine.upload(&good)?, engine.upload(&good[..good.len() - 1])?];
    let outputs = [engine.allocate(text.len() as u64)?, engine.allocate(text.len() as u64)?];

    let spans = inputs.iter().zip(&outputs).map(|(input, output)| (input.span(), output.span()));
    let batch = engine.decompression(Codec::Zstd, spans)?;
    // Anything from `min_scratch_bytes` up works; this much is the fastest.
    let scratch = engine.allocate(batch.scratch_bytes())?;
    // SAFETY: the buffers are distinct, and outlive the wait.
    let pending = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?;

    for (index, status) in pending.wait()?.into_iter().enumerate() {
        match status {
            Ok(bytes) => println!("buffer {index}: {bytes} bytes on {}", engine.device()),
            Err(fault) => println!("buffer {index}: {fault}"),
        }
    }
    assert_eq!(outputs[0].to_host()?.as_slice(), text.as_bytes());
    Ok(())
}
