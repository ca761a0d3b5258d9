//! Pages that are valid but rare, and pages that are wrong in one known way.

use std::path::Path;

use arrow::array::*;
use arrow::util::display::array_value_to_string;
use pagelift::{Codec, Error, Fault};
use parquet::basic::Compression::{self, SNAPPY, UNCOMPRESSED};
use parquet::basic::Encoding::*;
use parquet::file::statistics::Statistics;

use crate::support::compress::{compress, varint};
use crate::support::craft::{Page, file, file_with, prefixed, run, zigzag};
use crate::support::footer::written_by;
use crate::support::{cpu_engine, engine, engines};

/// On each engine.
fn read_file(file: &Path) -> [Result<ArrayRef, Error>; 2] {
    engines().map(|engine| engine.read([file]).read_all()?[0].columns()[0].to_host())
}

fn read(column: &str, compression: Compression, pages: &[Page]) -> [Result<ArrayRef, Error>; 2] {
    read_file(&file(column, compression, pages))
}

#[track_caller]
fn assert_column(column: &str, compression: Compression, pages: &[Page], expected: impl Array) {
    for found in read(column, compression, pages) {
        assert_eq!(found.unwrap().to_data(), expected.to_data());
    }
}

/// The CPU device leaves some checks to the `parquet` crate, whose errors have no fault.
#[track_caller]
fn assert_fault(column: &str, pages: &[Page], expected: Fault) {
    let [on_device, on_cpu] = read(column, UNCOMPRESSED, pages);
    match on_device {
        Err(Error::Damaged { fault, location, .. }) => {
            assert_eq!((fault, location.page), (expected, Some(pages.len() - 1)))
        }
        other => panic!("expected {expected:?}, got {other:?}"),
    }
    assert!(on_cpu.is_err(), "expected {expected:?} on the CPU, got {on_cpu:?}");
}

fn integers(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// The header of DELTA_BINARY_PACKED.
fn deltas(block_values: u64, miniblocks: u64, count: u64, first: i64) -> Vec<u8> {
    [varint(block_values), varint(miniblocks), varint(count), zigzag(first)].concat()
}

#[test]
fn v2_pages_that_are_empty_or_uncompressed_in_a_compressed_chunk() {
    let pages = [
        Page::v2(2, PLAIN, &run(2, 0), &[], true),
        Page::v2(1, PLAIN, &run(1, 1), &integers(&[7]), false),
    ];
    assert_column("optional int32 x", SNAPPY, &pages, Int32Array::from(vec![None, None, Some(7)]));
}

#[test]
fn v2_booleans_with_level_bytes_in_a_required_column() {
    let page = Page::v2(3, RLE, &[6], &prefixed(&[3, 0b101]), false);
    assert_column(
        "required boolean x",
        UNCOMPRESSED,
        &[page],
        BooleanArray::from(vec![true, false, true]),
    );
}

#[test]
fn an_empty_dictionary_and_indices_of_no_bits() {
    let nulls = Page::v1(2, RLE_DICTIONARY, &prefixed(&run(2, 0)));
    assert_column(
        "optional binary x",
        UNCOMPRESSED,
        &[Page::dictionary(0, &[]), nulls],
        BinaryArray::new_null(2),
    );
    let pages = [
        Page::dictionary(1, &integers(&[5])),
        Page::v1(2, RLE_DICTIONARY, &[0]),
        Page::v1(1, PLAIN_DICTIONARY, &[0, 2]),
    ];
    assert_column("required int32 x", UNCOMPRESSED, &pages, Int32Array::from(vec![5; 3]));
}

#[test]
fn a_dictionary_at_offset_zero_that_falls_back_to_plain() {
    let pages = [
        Page::dictionary(1, &integers(&[5])),
        Page::v1(2, RLE_DICTIONARY, &[0]),
        Page::v1(1, PLAIN, &integers(&[6])),
    ];
    for offset in [Some(0), None] {
        let file =
            file_with("required int32 x", &pages, |chunk| chunk.set_dictionary_page_offset(offset));
        for column in read_file(&file) {
            assert_eq!(column.unwrap().as_primitive(), &Int32Array::from(vec![5, 5, 6]));
        }
    }
}

#[test]
fn several_members_frames_or_blocks_in_one_page() {
    let values: Vec<i32> = (0..20_000).map(|value| value / 3).collect();
    let body = integers(&values);
    let codecs = [
        (Codec::Gzip, Compression::GZIP(Default::default())),
        (Codec::Zstd, Compression::ZSTD(Default::default())),
        (Codec::Lz4Hadoop, Compression::LZ4),
    ];
    for (codec, compression) in codecs {
        // Each of these Hadoop blocks has two chunks.
        let stored = body.chunks(40_001).flat_map(|part| compress(codec, 4, part)).collect();
        let page = Page::v1(values.len(), PLAIN, &body).stored_as(stored);
        assert_column("required int32 x", compression, &[page], Int32Array::from(values.clone()));
    }
}

#[test]
fn statistics_that_are_short_truncated_or_leave_out_nan_lose_no_row() {
    let bounds = |min: &[u8], max: &[u8]| {
        Statistics::byte_array(
            Some(min.to_vec().into()),
            Some(max.to_vec().into()),
            None,
            Some(0),
            false,
        )
    };
    let floats = [1.0f32, f32::NAN].map(f32::to_le_bytes).concat();
    let cases = [
        (
            "required binary x (DECIMAL(9, 0))",
            [prefixed(&[0xff]), prefixed(&[1, 0])].concat(),
            bounds(&[0xff], &[1, 0]),
            ["-1", "256"],
        ),
        (
            "required binary x (STRING)",
            [prefixed(b"abc"), prefixed(b"abd")].concat(),
            bounds(b"a", b"b"),
            ["abc", "abd"],
        ),
        (
            "required float x",
            floats,
            Statistics::float(Some(1.0), Some(1.0), None, Some(0), false),
            ["1.0", "NaN"],
        ),
    ];
    for (column, body, statistics, expected) in cases {
        let file = file_with(column, &[Page::v1(2, PLAIN, &body)], |chunk| {
            chunk.set_statistics(statistics.clone())
        });
        let column = engine().read([&file]).read_all().unwrap()[0].columns()[0].to_host().unwrap();
        assert_eq!([0, 1].map(|row| array_value_to_string(&column, row).unwrap()), expected);
    }
}

#[test]
fn a_row_group_with_no_rows() {
    let file = file("required int32 x", UNCOMPRESSED, &[]);
    assert!(engine().read([&file]).read_all().unwrap().is_empty());
}

#[test]
fn a_last_bit_packed_run_without_padding() {
    let pages = [Page::dictionary(2, b"abcd"), Page::v1(3, RLE_DICTIONARY, &[8, 3, 1, 0, 1])];
    let expected = FixedSizeBinaryArray::try_from_iter([b"cd", b"ab", b"cd"].into_iter()).unwrap();
    assert_column("required fixed_len_byte_array(2) x", UNCOMPRESSED, &pages, expected);
}

#[test]
fn deprecated_bit_packed_levels() {
    let page = Page::v1_with_levels(3, PLAIN, 4, &[vec![0b1010_0000], integers(&[1, 2])].concat());
    assert_column(
        "optional int32 x",
        UNCOMPRESSED,
        &[page],
        Int32Array::from(vec![Some(1), None, Some(2)]),
    );
}

#[test]
fn impala_packs_levels_from_the_lowest_bit() {
    let page = Page::v1_with_levels(3, PLAIN, 4, &[vec![0b110], integers(&[1, 2])].concat());
    let file = file("optional int32 x", UNCOMPRESSED, &[page]);
    for column in read_file(&written_by(&file, "impala version 1.2-INTERNAL (build a462ec4)")) {
        assert_eq!(column.unwrap().as_primitive(), &Int32Array::from(vec![None, Some(1), Some(2)]));
    }
}

#[test]
fn fixed_length_values_that_each_have_their_length_in_front() {
    let page = Page::v1(2, PLAIN, &[prefixed(b"ab"), prefixed(b"cd")].concat());
    let expected = FixedSizeBinaryArray::try_from_iter([b"ab", b"cd"].into_iter()).unwrap();
    assert_column("required fixed_len_byte_array(2) x", UNCOMPRESSED, &[page], expected);
}

#[test]
fn counts_that_the_bytes_cannot_hold_are_refused_before_memory_is_taken() {
    const MOST: usize = i32::MAX as usize;
    let indices = Page::v1(1, RLE_DICTIONARY, &[0]);
    let many_lengths = deltas(128, 4, MOST as u64, 0);
    let short_levels = [prefixed(&run(2, 1)), integers(&[0; 8])].concat();
    let cases = [
        ("required binary x", vec![Page::dictionary(MOST, b"abcd"), indices]),
        ("required binary x", vec![Page::v1(1, DELTA_LENGTH_BYTE_ARRAY, &many_lengths)]),
        ("optional int32 x", vec![Page::v1(8, PLAIN, &short_levels)]),
    ];
    for (column, pages) in cases {
        let file = file(column, UNCOMPRESSED, &pages);
        let skipped = if column.starts_with("optional") { 5 } else { 0 };
        let result = cpu_engine().read([&file]).offset(skipped).read_all();
        assert!(matches!(result, Err(Error::Damaged { .. })), "{result:?}");
    }
}

#[test]
fn deltas_that_wrap_with_junk_in_unused_widths() {
    let body =
        [deltas(1024, 4, 200, i32::MAX.into()), zigzag(1 << 32 | 1), vec![0, 0xff, 0xff, 0xff]]
            .concat();
    let expected = Int32Array::from_iter_values((0..200).map(|step| i32::MAX.wrapping_add(step)));
    assert_column(
        "required int32 x",
        UNCOMPRESSED,
        &[Page::v1(200, DELTA_BINARY_PACKED, &body)],
        expected,
    );
}

#[test]
fn negative_values_in_unsigned_columns() {
    let page = Page::v1(2, PLAIN, &integers(&[-1, -128]));
    assert_column(
        "required int32 x (UINT_8)",
        UNCOMPRESSED,
        &[page],
        UInt8Array::from(vec![255, 128]),
    );
}

#[test]
fn byte_array_decimals_of_several_lengths() {
    let page =
        Page::v1(3, PLAIN, &[prefixed(&[0xff]), prefixed(&[1, 0]), prefixed(&[0xff; 16])].concat());
    let expected =
        Decimal128Array::from(vec![-1, 256, -1]).with_precision_and_scale(30, 2).unwrap();
    assert_column("required binary x (DECIMAL(30,2))", UNCOMPRESSED, &[page], expected);
}

#[test]
fn int96_timestamps() {
    let page = |day: i32| [Page::v1(1, PLAIN, &integers(&[5, 0, day]))];
    assert_column(
        "required int96 x",
        UNCOMPRESSED,
        &page(2_440_587),
        TimestampNanosecondArray::from(vec![5 - 86_400_000_000_000]),
    );
    assert_fault("required int96 x", &page(5_373_484), Fault::TimestampOutOfRange);
}

#[test]
fn large_plain_pages_whose_bytes_read_as_lengths() {
    let mut rng = fastrand::Rng::with_seed(0);
    // One value in this many is itself a list of values, or else empty; both mislead a guess.
    for (odds, decoy) in [(3000, 300), (300, 300), (2, 300), (2, 0), (1, 0)] {
        let next = |_| {
            if rng.u32(..odds) == 0 {
                prefixed(b"x").repeat(decoy)
            } else {
                vec![b'a'; rng.usize(..60)]
            }
        };
        let values: Vec<_> =
            (0..9000 / (1 + usize::from(odds == 2) * decoy / 30)).map(next).collect();
        let body: Vec<_> = values.iter().flat_map(|value| prefixed(value)).collect();
        let page = |body: &[u8]| [Page::v1(values.len(), PLAIN, body)];
        for body in [body.clone(), [&body[..], &[0xff; 700]].concat()] {
            assert_column(
                "required binary x",
                UNCOMPRESSED,
                &page(&body),
                BinaryArray::from_iter_values(&values),
            );
        }
        assert_fault("required binary x", &page(&body[..body.len() - 1]), Fault::MissingValues);
    }
}

#[test]
fn hundreds_of_equal_runs_with_a_few_others() {
    let packed = |run: u8| [vec![2 * 8 + 1], vec![run % 3; 64]].concat();
    let runs = (0..700).flat_map(|index| {
        if index % 290 == 289 { run(64, index as u8 % 3) } else { packed(index as u8) }
    });
    let pages = [
        Page::dictionary(3, &integers(&[5, 6, 7])),
        Page::v1(700 * 64 - 9, RLE_DICTIONARY, &[8].into_iter().chain(runs).collect::<Vec<_>>()),
    ];
    let expected = (0..700 * 64 - 9).map(|row| 5 + i32::from((row / 64) as u8 % 3));
    assert_column("required int32 x", UNCOMPRESSED, &pages, Int32Array::from_iter_values(expected));
}

#[test]
fn each_wrong_page_has_its_fault() {
    let dictionary = Page::dictionary(2, &integers(&[1, 2]));
    let indices = |body: &[u8]| [dictionary.clone(), Page::v1(3, RLE_DICTIONARY, body)];
    assert_fault("required int32 x", &indices(&[2, 6, 2]), Fault::BadDictionaryIndex);
    assert_fault("required int32 x", &indices(&[2, 4, 1]), Fault::MissingValues);
    assert_fault("required int32 x", &indices(&[33, 6, 0]), Fault::BadRun);
    assert_fault("required int32 x", &indices(&[0])[1..], Fault::MissingDictionary);
    assert_fault("required int32 x", &[Page::v1(1, PLAIN, &[0; 3])], Fault::MissingValues);
    assert_fault("required float x", &[Page::v1(1, DELTA_BINARY_PACKED, &[])], Fault::BadEncoding);
    assert_fault(
        "optional int32 x",
        &[Page::v1(1, PLAIN, &prefixed(&run(1, 2)))],
        Fault::BadLevels,
    );
    assert_fault("optional int32 x", &[Page::v1(1, PLAIN, &[9, 0, 0, 0])], Fault::BadLevels);
    assert_fault(
        "required int64 x",
        &[Page::v1(2, DELTA_BINARY_PACKED, &deltas(128, 0, 2, 0))],
        Fault::BadDelta,
    );
    let alp = |exponent: u8, position: u8| {
        [Page::v1(
            1,
            ALP,
            &[
                0, 0, 3, 1, 0, 0, 0, 4, 0, 0, 0, exponent, 0, 1, 0, 0, 0, 0, 0, 0, position, 0, 0,
                0, 0x80, 0x3f,
            ],
        )]
    };
    assert_column("required float x", UNCOMPRESSED, &alp(10, 0), Float32Array::from(vec![1.0]));
    assert_fault("required float x", &alp(11, 0), Fault::BadAlp);
    assert_fault("required float x", &alp(10, 1), Fault::BadAlp);
    assert_fault("required binary x", &[Page::v1(1, PLAIN, &[0xff; 8])], Fault::MissingValues);
    assert_fault(
        "required binary x",
        &[Page::v1(1, DELTA_LENGTH_BYTE_ARRAY, &deltas(128, 4, 1, -1))],
        Fault::BadLength,
    );
    let prefix_of_nothing = [deltas(128, 4, 1, 1), deltas(128, 4, 1, 0)].concat();
    assert_fault(
        "required binary x",
        &[Page::v1(1, DELTA_BYTE_ARRAY, &prefix_of_nothing)],
        Fault::BadLength,
    );
}

#[test]
fn a_page_that_decompresses_to_less_than_it_declares() {
    let page = Page::v1(2, PLAIN, &integers(&[1, 2])).stored_as(compress(
        Codec::Snappy,
        0,
        &integers(&[1]),
    ));
    for result in read("required int32 x", SNAPPY, &[page]) {
        let error = result.unwrap_err().to_string();
        let (path, rest) = error.split_once(": ").unwrap();
        assert!(path.ends_with(".parquet"));
        assert_eq!(
            rest,
            "row group 0, column \"x\", page 0: the decompressed size differs from the declared size"
        );
    }
}

#[test]
fn utf8_is_judged_as_the_standard_library_does() {
    let pieces: [&[u8]; 16] = [
        b"\xc2\x80",
        b"\xc1\xbf",
        b"\xc2",
        b"\x80",
        b"\xe0\xa0\x80",
        b"\xe0\x9f\xbf",
        b"\xed\x9f\xbf",
        b"\xed\xa0\x80",
        b"\xe2\x82",
        b"\xf0\x90\x80\x80",
        b"\xf0\x8f\xbf\xbf",
        b"\xf4\x8f\xbf\xbf",
        b"\xf4\x90\x80\x80",
        b"\xf5\x80\x80\x80",
        b"\xf0\x90\x80",
        b"\xc2\x80\x80",
    ];
    for piece in pieces {
        for (before, after) in [(0, 0), (15, 0), (14, 20), (700, 1), (70_000, 1), (5, 70_000)] {
            let text = [&vec![b'a'; before], piece, &vec![b'b'; after]].concat();
            let [result, on_cpu] = read(
                "required binary x (STRING)",
                UNCOMPRESSED,
                &[Page::v1(1, PLAIN, &prefixed(&text))],
            );
            let is_refused =
                matches!(result, Err(Error::Damaged { fault: Fault::InvalidUtf8, .. }));
            assert_eq!(on_cpu.is_err(), is_refused);
            assert_eq!(
                is_refused,
                std::str::from_utf8(&text).is_err(),
                "{piece:x?} after {before} bytes"
            );
        }
    }
    // Valid when joined, but cut inside a character.
    let halves = [prefixed(b"a\xc3"), prefixed(b"\xa9")].concat();
    assert_fault("required binary x (STRING)", &[Page::v1(2, PLAIN, &halves)], Fault::InvalidUtf8);
}
