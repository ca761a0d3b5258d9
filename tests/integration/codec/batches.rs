//! Scratch sizes, limits and streams.

use pagelift::{Codec, DeviceSpan, Error, StreamHandle};

use crate::support::compress::{CODECS, assert_bytes, compress, decompress, decompress_with};
use crate::support::data::{Kind, generate};
use crate::support::{engine, needs_card};

#[test]
fn empty_buffers_and_batches() {
    for codec in CODECS {
        assert_eq!(decompress(&engine(), codec, &[]), []);
        let results =
            decompress(&engine(), codec, &[(vec![], 0), (vec![], 9), (compress(codec, 4, &[]), 0)]);
        assert_eq!(results, vec![Ok(vec![]); 3], "{codec}");
    }
}

#[test]
fn any_scratch_from_the_least_gives_the_same_bytes() {
    let originals: Vec<_> =
        (0..12).map(|seed| generate(Kind::Text, 400_000 >> seed, seed)).collect();
    for codec in [Codec::Snappy, Codec::Zstd] {
        let buffers: Vec<_> =
            originals.iter().map(|bytes| (compress(codec, 4, bytes), bytes.len())).collect();
        for sixteenths in [0, 1, 16] {
            let results = decompress_with(&engine(), codec, &buffers, |least, best| {
                least + (best - least) * sixteenths / 16
            });
            results
                .iter()
                .zip(&originals)
                .for_each(|(result, original)| assert_bytes(result, original, (codec, sixteenths)));
        }
    }
}

#[test]
fn sizes_out_of_range_are_refused() {
    let (engine, span) = (engine(), |bytes| DeviceSpan::new(0, bytes));
    let error = engine.decompression(Codec::Lz4, [(span(1), span(1 << 31))]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "buffer 0 has 2147483648 bytes, and the limit for one is 2147483647"
    );

    let batch = engine.decompression(Codec::Zstd, [(span(100), span(100_000))]).unwrap();
    // SAFETY: the launch is refused before it touches anything.
    let refused =
        unsafe { batch.launch(span(batch.min_scratch_bytes() - 1), StreamHandle::DEFAULT) };
    assert!(matches!(refused, Err(Error::InvalidArgument(_))));
}

#[test]
fn only_large_buffers_in_a_small_batch_take_scratch_to_be_split() {
    let scratch = |count, bytes| {
        let buffer = (DeviceSpan::new(0, bytes / 3), DeviceSpan::new(0, bytes));
        engine().decompression(Codec::Snappy, vec![buffer; count]).unwrap().scratch_bytes()
    };
    assert!(scratch(1, 1_300_000) > 4 * 1_300_000);
    assert!(scratch(1, 50_000) < 1000);
    assert!(scratch(5000, 1_300_000) < 1_300_000);
}

#[test]
fn a_batch_past_4_gib_on_the_callers_stream() {
    if !needs_card() {
        return;
    }
    const BUFFER_BYTES: u64 = 9 << 20;
    let (engine, original) = (engine(), generate(Kind::Text, BUFFER_BYTES as usize, 0));
    let stream = cudarc::driver::CudaContext::new(0).unwrap().new_stream().unwrap();
    for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Gzip] {
        let (input, output) = (
            engine.upload(&compress(codec, 3, &original)).unwrap(),
            engine.allocate(470 * BUFFER_BYTES).unwrap(),
        );
        let spans: Vec<_> = (0..470)
            .map(|index| {
                (
                    input.span(),
                    output.span().slice(index * BUFFER_BYTES..(index + 1) * BUFFER_BYTES),
                )
            })
            .collect();
        let batch = engine.decompression(codec, spans.clone()).unwrap();
        let scratch = engine.allocate(batch.scratch_bytes()).unwrap();
        // SAFETY: the buffers and the stream outlive the wait.
        let pending = unsafe {
            batch.launch(scratch.span(), StreamHandle::from_raw(stream.cu_stream().cast()))
        }
        .unwrap();
        assert_eq!(pending.wait().unwrap(), vec![Ok(BUFFER_BYTES); 470]);
        // The first buffer, those on either side of 4 GiB, and the last.
        for index in [0, 454, 455, 456, 469] {
            let mut bytes = vec![0; original.len()];
            // SAFETY: the span is inside `output`, and the context is current.
            unsafe {
                cudarc::driver::result::memcpy_dtoh_sync(&mut bytes, spans[index].1.address())
            }
            .unwrap();
            assert_bytes(&Ok(bytes), &original, (codec, index));
        }
    }
}
