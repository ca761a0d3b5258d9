//! What the compressors write is read by the reference libraries and by our decompressors.

use std::fs::File;

use bytes::Bytes;
use fastrand::Rng;
use pagelift::internal::{compress_all, compression_scratch_bytes, device_of};
use pagelift::{Codec, DeviceSpan, StreamHandle};
use pagelift_device::{Bump, Stream};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::compressing::{COMPRESSORS, assert_decompresses, compress_checked};
use crate::support::data::{KINDS, Kind, generate};
use crate::support::{engine, engines, on_card, seed};

const CHUNK_BYTES: usize = 64 << 10;

fn assert_round_trips(inputs: &[Vec<u8>]) {
    for codec in COMPRESSORS {
        for engine in engines() {
            let streams = compress_checked(&engine, codec, inputs);
            let sized: Vec<_> = streams.into_iter().zip(inputs.iter().map(Vec::len)).collect();
            assert_decompresses(&engine, codec, &sized, inputs);
        }
    }
}

#[test]
fn small_and_empty_buffers() {
    assert_round_trips(&[]);
    let sizes = [0, 1, 2, 12, 15, 16, 17, 21, 33, 61, 100, 255, 256, 257, 270, 1023, 1024, 0];
    let kinds = [Kind::Runs, Kind::Skewed, Kind::Text];
    let inputs: Vec<_> =
        sizes.iter().flat_map(|&size| kinds.map(|kind| generate(kind, size, seed()))).collect();
    assert_round_trips(&inputs);
}

#[test]
fn every_kind_of_data() {
    let mut rng = Rng::with_seed(seed());
    for _ in 0..if on_card() { 50 } else { 1 } {
        let sizes = [CHUNK_BYTES + rng.usize(..5000), 8190 + rng.usize(..20)];
        let inputs = KINDS.map(|kind| sizes.map(|size| generate(kind, size, rng.u64(..))));
        assert_round_trips(inputs.as_flattened());
    }
}

/// LZ4 joins the literals of several chunks, and the others mix stored and compressed blocks.
#[test]
fn chunks_that_shrink_between_chunks_that_do_not() {
    let random = |size: usize| generate(Kind::Random, size, seed() + size as u64);
    let zeros = |size| vec![0; size];
    assert_round_trips(&[
        [random(CHUNK_BYTES + 900), zeros(3000), random(2 * CHUNK_BYTES), zeros(500)].concat(),
        [zeros(CHUNK_BYTES), random(CHUNK_BYTES + 1)].concat(),
        zeros(2 * CHUNK_BYTES),
        // The one match saves less than the head of the literals before it costs.
        [random(CHUNK_BYTES - 60), zeros(60)].concat(),
    ]);
}

#[test]
fn the_bound_holds_for_random_bytes_at_every_chunk_boundary() {
    let noise = generate(Kind::Random, 3 * CHUNK_BYTES + 1, seed());
    let sizes = (1..=3).flat_map(|chunks| (0..3).map(move |step| chunks * CHUNK_BYTES + step - 1));
    let inputs: Vec<_> = sizes.map(|size| noise[..size].to_vec()).collect();
    for codec in COMPRESSORS {
        for engine in engines() {
            for (stream, input) in compress_checked(&engine, codec, &inputs).iter().zip(&inputs) {
                let bound = codec.max_compressed_bytes(input.len() as u64) as usize;
                assert!((input.len()..=bound).contains(&stream.len()), "{codec}: {}", input.len());
            }
        }
    }
}

/// Counts that grow as Fibonacci's numbers want longer codes than either format allows. Few values
/// give zstd a tree with direct weights, and all 256 one that FSE has to compress.
#[test]
fn literals_of_very_uneven_frequencies() {
    let mut rng = Rng::with_seed(seed());
    let inputs = [(1, 0), (11, 0), (1, 100)].map(|(step, noise)| {
        let (mut bytes, mut counts) = (generate(Kind::NearlyUniform, 300 * noise, seed()), (1, 1));
        for symbol in 0..21u8 {
            bytes.extend(vec![255 - symbol * step; counts.0]);
            counts = (counts.1, counts.0 + counts.1);
        }
        rng.shuffle(&mut bytes);
        bytes
    });
    let few = (0..5000).map(|_| rng.u8(..16)).collect();
    // Every weight that the tree lists is the same, which zstd has no way to describe.
    let mut undescribable: Vec<u8> = (0..8192).map(|place| (place % 256).min(192) as u8).collect();
    rng.shuffle(&mut undescribable);
    assert_round_trips(&[&inputs[..], &[few, undescribable]].concat());
}

/// A zstd state hardly changes at a symbol that nearly all sequences have, so the threads' guesses
/// take many rounds to settle. Records of three lengths use all the repeat offsets.
#[test]
fn sequences_that_are_nearly_all_alike() {
    let mut rng = Rng::with_seed(seed());
    let inputs = [1, 3].map(|widths| {
        let mut bytes = Vec::new();
        while bytes.len() < CHUNK_BYTES - 20 {
            bytes.extend([rng.u8(..), rng.u8(..), rng.u8(..)]);
            bytes.extend(&b"constant field"[..6 + rng.usize(..widths)]);
        }
        bytes
    });
    assert_round_trips(&inputs);
}

/// Numbers of `width` bytes, of which the lowest `varied` are random.
fn numbers(width: usize, varied: usize, rng: &mut Rng) -> Vec<u8> {
    let byte = |place: usize| if place % width < varied { rng.u8(..) } else { 0 };
    (0..CHUNK_BYTES + 3000).map(byte).collect()
}

/// All sequences can be alike here, so only the varied bytes take room. Where the width changes,
/// long runs of one zstd code lie between others.
#[test]
fn values_of_one_width_take_little_more_than_their_varied_bytes() {
    let mut rng = Rng::with_seed(seed());
    let shapes = [(7, 3), (8, 2), (8, 3), (16, 5)];
    let mut inputs = Vec::from(shapes.map(|(width, varied)| numbers(width, varied, &mut rng)));
    let streams = compress_checked(&engine(), Codec::Zstd, &inputs);
    for ((width, varied), (stream, input)) in shapes.into_iter().zip(streams.iter().zip(&inputs)) {
        let least = input.len() * varied / width;
        assert!(stream.len() * 100 < least * 106, "{width}: {} for {least}", stream.len());
    }
    inputs.push(inputs.iter().flat_map(|own| &own[..15_000]).copied().collect());
    assert_round_trips(&inputs);
}

/// The pages of the sample file, with its dictionaries and without, and some prose.
fn samples() -> [(&'static str, Vec<Vec<u8>>); 3] {
    let pages = |has_dictionaries| {
        let file = File::open("datasets/lineitem.parquet").unwrap();
        let rows = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let settings = WriterProperties::builder().set_dictionary_enabled(has_dictionaries).build();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), rows.schema().clone(), Some(settings)).unwrap();
        for batch in rows.build().unwrap() {
            writer.write(&batch.unwrap()).unwrap();
        }
        let file = SerializedFileReader::new(Bytes::from(writer.into_inner().unwrap())).unwrap();
        let group = file.get_row_group(0).unwrap();
        let pages =
            (0..group.num_columns()).flat_map(|at| group.get_column_page_reader(at).unwrap());
        pages.map(|page| page.unwrap().buffer().to_vec()).collect()
    };
    let prose = include_bytes!("../../../LICENSE").to_vec();
    [("dictionary pages", pages(true)), ("plain pages", pages(false)), ("prose", vec![prose])]
}

#[test]
fn the_ratio_is_within_a_tenth_of_the_libraries() {
    for (name, inputs) in samples() {
        for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Gzip] {
            let [ours, theirs] =
                engines().map(|engine| compress_checked(&engine, codec, &inputs).concat().len());
            println!("{name}, {codec}: {ours} and {theirs} of {}", inputs.concat().len());
            assert!(ours * 10 <= theirs * 11, "{name}, {codec}: {ours} bytes against {theirs}");
        }
    }
}

#[test]
fn too_little_room_is_refused() {
    let engine = engine();
    let [input, memory] = [1000, 1 << 20].map(|bytes| engine.allocate(bytes).unwrap());
    let refusal = |codec, input, output| {
        engine.compression(codec, [(input, output)]).unwrap_err().to_string()
    };
    for codec in COMPRESSORS {
        let bound = codec.max_compressed_bytes(1000);
        let short = memory.span().slice(0..bound - 1);
        assert!(refusal(codec, input.span(), short).contains(&format!("room for {bound} bytes")));

        let output = memory.span().slice(0..bound);
        let batch = engine.compression(codec, [(input.span(), output)]).unwrap();
        let scratch = memory.span().slice(bound..bound + batch.scratch_bytes() - 1);
        // SAFETY: the spans are distinct, and nothing is queued.
        let error = unsafe { batch.launch(scratch, StreamHandle::DEFAULT) }.unwrap_err();
        assert!(error.to_string().contains(&format!("needs {} bytes", batch.scratch_bytes())));
    }
    let huge = DeviceSpan::new(0, 1 << 31);
    assert!(refusal(Codec::Lz4, huge, huge).contains("the limit for one is 2147483647"));
    assert!(refusal(Codec::Lz4Frame, input.span(), memory.span()).contains("only be decompressed"));
}

#[test]
fn a_lent_stream_needs_exactly_the_scratch_and_few_launches() {
    let engine = engine();
    let device = device_of(&engine).unwrap();
    let stream = Stream::new(device).unwrap();
    let inputs: Vec<_> = (0..12).map(|index| generate(Kind::Text, 300 * index, seed())).collect();
    let sources: Vec<_> = inputs.iter().map(|input| engine.upload(input).unwrap()).collect();
    for codec in COMPRESSORS {
        let sizes = || sources.iter().map(|source| source.len());
        let outputs: Vec<_> = sizes()
            .map(|size| engine.allocate(codec.max_compressed_bytes(size)).unwrap())
            .collect();
        let pairs: Vec<_> =
            sources.iter().zip(&outputs).map(|(a, b)| (a.span(), b.span())).collect();
        let scratch = engine.allocate(compression_scratch_bytes(codec, sizes())).unwrap();
        // SAFETY: the buffers are distinct and outlive the wait, after which the room is taken back.
        let run = |room_bytes| unsafe {
            stream.lend(Some(Bump::new(scratch.span().address(), room_bytes)));
            let sizes = compress_all(codec, &pairs, &stream);
            stream.lend(None);
            sizes
        };
        assert!(run(scratch.len() - 1).is_err());
        let before = device.calls();
        let written = run(scratch.len()).unwrap();
        assert_eq!(device.calls().allocations, before.allocations);
        // One of them fetches the sizes.
        assert!(device.calls().launches - before.launches <= 6);
        let streams: Vec<_> = (outputs.iter().zip(written).zip(&inputs))
            .map(|((output, size), input)| {
                (output.to_host().unwrap()[..size as usize].to_vec(), input.len())
            })
            .collect();
        assert_decompresses(&engine, codec, &streams, &inputs);
    }
}
