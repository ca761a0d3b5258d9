//! Cascaded and bitplane.

use fastrand::Rng;
use half::f16;
use pagelift_pack::{Codec, ElementType, Passes};

use crate::support::*;

const CHUNK: u64 = 4096;

fn all_passes() -> impl Iterator<Item = Passes> + Clone {
    (0..18).map(|code| Passes::new(code % 3, code / 3 % 3, code < 9).unwrap())
}

/// Stretches of runs, ramps and noise of many widths.
fn mixture(count: usize, rng: &mut Rng) -> Vec<u64> {
    let (mut values, widest) = (Vec::new(), rng.u32(1..=64));
    while values.len() < count {
        let (mut value, step, bits, shift) =
            (rng.u64(..) >> (64 - widest), rng.i64(-3..4), rng.u32(..=widest), rng.u32(..3));
        for _ in 0..rng.usize(1..200) {
            value = value.wrapping_add_signed(step);
            let repeats = 1 + rng.usize(..1 << shift);
            values.extend(std::iter::repeat_n(
                (value ^ rng.u64(..).unbounded_shr(64 - bits)) << shift,
                repeats,
            ));
        }
    }
    values.truncate(count);
    values
}

fn cascades_regular_data(element_type: ElementType) {
    let top = 1u64 << (8 * element_type.bytes() - 1);
    let cycle =
        |values: &[u64], count| narrowed(element_type, values.iter().copied().cycle().take(count));
    let extremes = [top, top - 1, 0, u64::MAX, top, top, 1, top - 1];
    let inputs = [
        cycle(&[0], 600),
        cycle(&[top + 5], CHUNK as usize),
        cycle(&[0, 1], 1001),
        cycle(&[9], 1),
        Vec::new(),
        cycle(&extremes, 530),
    ];
    for (passes, raw) in all_passes().flat_map(|passes| inputs.iter().map(move |raw| (passes, raw)))
    {
        assert_lossless(&builder(Codec::Cascaded, element_type, raw).passes(passes), raw);
    }
}

#[test]
fn cascaded_round_trips_regular_data_of_narrow_types() {
    INTEGERS[..4].iter().copied().for_each(cascades_regular_data);
}

#[test]
fn cascaded_round_trips_regular_data_of_wide_types() {
    INTEGERS[4..].iter().copied().for_each(cascades_regular_data);
}

#[test]
fn a_constant_chunk_is_left_with_no_values() {
    let raw = narrowed(ElementType::I64, [77; 2 * CHUNK as usize]);
    let (unpacked, packed) = both_ways(
        &builder(Codec::Cascaded, ElementType::I64, &raw).passes(Passes::new(1, 2, true).unwrap()),
        &raw,
    );
    // The scheme, the number of runs, the value, and an array of one length.
    assert!(
        unpacked == raw
            && packed
                .iter()
                .flat_map(|packed| chunk_ranges(packed))
                .all(|chunk| chunk.len() == 2 + 2 + 8 + 6)
    );
}

#[test]
fn both_devices_pack_any_integers_to_the_same_size() {
    let mut rng = rng();
    for passes in all_passes().cycle().take(if on_card() { 1800 } else { 108 }) {
        let element_type = *rng.choice(&INTEGERS).unwrap();
        let raw = narrowed(element_type, mixture(rng.usize(..2 * CHUNK as usize), &mut rng));
        for builder in [
            builder(Codec::Cascaded, element_type, &raw).passes(passes),
            builder(Codec::Bitplane, element_type, &raw),
        ] {
            let [ours, theirs] = assert_lossless(&builder, &raw);
            assert_eq!(ours, theirs, "{builder:?}");
        }
    }
}

#[test]
fn a_sample_chooses_passes_that_suit() {
    let mut rng = rng();
    let kinds: [&mut dyn FnMut(u64) -> u64; 3] = [
        &mut |place| place * place,
        &mut |place| (place / 50).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        &mut |_| rng.u64(..900),
    ];
    for kind in kinds {
        let raw = narrowed(ElementType::U64, (0..2 * CHUNK).map(kind));
        let builder = builder(Codec::Cascaded, ElementType::U64, &raw);
        let best = all_passes()
            .map(|passes| compress(&cpu(), &builder.clone().passes(passes), &raw).len())
            .min()
            .unwrap();
        assert!(
            assert_lossless(&builder, &raw)
                .iter()
                .all(|&bytes| bytes * 10 <= best * 11 && bytes < raw.len() / 5)
        );
    }
}

fn value_of(float: ElementType, bytes: &[u8]) -> f64 {
    match float {
        ElementType::F16 => f16::from_le_bytes(bytes.try_into().unwrap()).into(),
        ElementType::F32 => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
        _ => f64::from_le_bytes(bytes.try_into().unwrap()),
    }
}

fn bits_of(float: ElementType, value: f64) -> u64 {
    match float {
        ElementType::F16 => f16::from_f64(value).to_bits().into(),
        ElementType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

#[test]
fn floats_move_by_at_most_the_error_and_the_others_survive() {
    let mut rng = rng();
    for float in [ElementType::F16, ElementType::F32, ElementType::F64] {
        let special = [
            f64::NAN,
            -f64::NAN,
            f64::INFINITY,
            f64::NEG_INFINITY,
            -0.0,
            f64::MAX,
            f32::MAX.into(),
            65504.0,
        ];
        let wave = |place: u64| bits_of(float, (place as f64 / 300.0).sin() * 50.0);
        // Every chunk can still shrink, and none is stored raw.
        let value = |place| match place % 512 {
            0..8 => bits_of(float, special[place as usize % 8]),
            8..12 => place % 8,
            12..64 => rng.u64(..),
            _ => wave(place),
        };
        let raw = narrowed(float, (0..2 * CHUNK).map(value));
        let lossless = assert_lossless(&builder(Codec::Bitplane, float, &raw), &raw)[0];
        for error in [5e-324, 1e-310, 1e-44, 1e-7, 1e-3, 0.25, 0.3, 7.0, 4e4, 1e38, f64::MAX] {
            let (unpacked, [packed, _]) =
                both_ways(&builder(Codec::Bitplane, float, &raw).error(error), &raw);
            for (before, after) in
                raw.chunks(float.bytes() as usize).zip(unpacked.chunks(float.bytes() as usize))
            {
                let [was, is] = [before, after].map(|bytes| value_of(float, bytes));
                assert!(
                    if was.is_finite() { (was - is).abs() <= error } else { before == after },
                    "{was} became {is} with {error}"
                );
            }
            assert!(error < 0.25 || packed.len() < lossless, "{float} with {error}");
        }
    }
}
