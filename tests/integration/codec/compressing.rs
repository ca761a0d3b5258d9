//! One call of the batched compressor, checked against the reference libraries. The fuzz target
//! uses it too.

use pagelift::{Codec, Engine, StreamHandle};

use crate::support::compress::{assert_bytes, decompress};
use crate::support::cpu_engine;

pub const COMPRESSORS: [Codec; 6] =
    [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Gzip, Codec::Zlib, Codec::Deflate];
const UNTOUCHED: u8 = 0xa7;

/// Compresses with outputs of exactly the bound and exactly the scratch that is asked for, all at odd
/// addresses. Nothing but the compressed bytes and the scratch may change, and the reference
/// libraries have to give the inputs back.
pub fn compress_checked(engine: &Engine, codec: Codec, inputs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    // Each span ends where its allocation does, so that the emulator stops an access past it.
    let at_end = |bytes: &[u8]| {
        let mut padded = vec![UNTOUCHED; 64 - bytes.len() % 64];
        let start = padded.len() as u64;
        padded.extend(bytes);
        let memory = engine.upload(&padded).unwrap();
        (memory.span().slice(start..memory.len()), memory)
    };
    let room = |bytes: u64| at_end(&vec![UNTOUCHED; bytes as usize]);
    let sources: Vec<_> = inputs.iter().map(|input| at_end(input)).collect();
    let outputs: Vec<_> =
        inputs.iter().map(|input| room(codec.max_compressed_bytes(input.len() as u64))).collect();
    let pairs = sources.iter().zip(&outputs).map(|(source, output)| (source.0, output.0));
    let batch = engine.compression(codec, pairs).unwrap();
    let scratch = room(batch.scratch_bytes());
    // SAFETY: each span has an allocation of its own, which outlives the wait.
    let sizes = unsafe { batch.launch(scratch.0, StreamHandle::DEFAULT) }.unwrap().wait().unwrap();

    let mut streams = Vec::new();
    for (((span, memory), size), input) in outputs.iter().zip(sizes).zip(inputs) {
        let whole = memory.to_host().unwrap();
        let (before, output) = whole.split_at(whole.len() - span.len() as usize);
        let (stream, after) = output.split_at(size as usize);
        // The CPU's libraries use the rest of an output as they like.
        let after = if batch.scratch_bytes() == 0 { &[] } else { after };
        assert!(
            before.iter().chain(after).all(|&byte| byte == UNTOUCHED),
            "{codec}: a stray write"
        );
        assert!(!stream.is_empty(), "{codec}: even no input has a stream");
        streams.push((stream.to_vec(), input.len()));
    }
    assert_decompresses(&cpu_engine(), codec, &streams, inputs);
    streams.into_iter().map(|(stream, _)| stream).collect()
}

/// Each of `streams` has the size of its input beside it.
pub fn assert_decompresses(
    engine: &Engine,
    codec: Codec,
    streams: &[(Vec<u8>, usize)],
    inputs: &[Vec<u8>],
) {
    for (index, (result, input)) in
        decompress(engine, codec, streams).iter().zip(inputs).enumerate()
    {
        assert_bytes(result, input, (codec, index, input.len()));
    }
}
