//! Bounds, ranges, budgets, streams and pinned memory.

use pagelift::internal::device_of;
use pagelift::{DeviceSpan, StreamHandle};
use pagelift_device::Stream;
use pagelift_device::cuda::Nvrtc;
use pagelift_pack::internal::KERNELS;
use pagelift_pack::{Codec, ElementType, Passes, PinnedBuffer, Plan, PlanBuilder};
use rayon::prelude::*;

use crate::support::*;

const GUARD: u8 = 0x5a;

fn chunk_bytes(codec: Codec) -> usize {
    if matches!(codec, Codec::Cascaded | Codec::Bitplane) { 4 * 4096 } else { 64 << 10 }
}

#[test]
fn the_bound_holds_for_a_random_chunk_at_every_alignment() {
    let mut rng = rng();
    for (engine, codec) in CONTAINER_CODECS
        .into_iter()
        .chain([Codec::Zfp])
        .flat_map(|codec| [(engine(), codec), (cpu(), codec)])
    {
        let mut raw = random_bytes(chunk_bytes(codec), &mut rng);
        let builder = match codec {
            Codec::Zfp => {
                raw.truncate(1024);
                raw.iter_mut().skip(3).step_by(4).for_each(|high| *high &= 0xbf);
                builder(codec, ElementType::F32, &raw).rate(31.3)
            }
            _ => builder(codec, ElementType::U32, &raw),
        };
        let plan = builder.build(&engine).unwrap();
        let (most, scratch) =
            (plan.max_compressed_size(), engine.allocate(plan.scratch_bytes() + 16).unwrap());
        for skew in 0..16 {
            let input_skew = if codec == Codec::Zfp { skew / 4 * 4 } else { skew };
            let input = engine.upload(&[&vec![0; input_skew as usize], &raw[..]].concat()).unwrap();
            let [packed, unpacked] = [most, raw.len() as u64]
                .map(|bytes| engine.upload(&vec![GUARD; bytes as usize + 32]).unwrap());
            let (input, room) = (
                input.span().slice(input_skew..input.len()),
                scratch.span().slice(skew..scratch.len()),
            );
            let (output, copy) = (
                packed.span().slice(skew..skew + most),
                unpacked.span().slice(input_skew..input_skew + input.len()),
            );
            // SAFETY: the buffers outlive the waits.
            let bytes = unsafe {
                let bytes = plan
                    .compress(input, output, room, StreamHandle::DEFAULT)
                    .unwrap()
                    .wait()
                    .unwrap();
                plan.decompress(output.slice(0..bytes), .., copy, room, StreamHandle::DEFAULT)
                    .unwrap()
                    .wait()
                    .unwrap();
                bytes
            };
            assert_eq!(bytes, most, "{codec} cannot shrink random bytes");
            let [packed, unpacked] = [(packed, skew, most), (unpacked, input_skew, input.len())]
                .map(|(buffer, start, bytes)| {
                    let mut all = buffer.to_host().unwrap().to_vec();
                    let inside: Vec<_> =
                        all.drain(start as usize..(start + bytes) as usize).collect();
                    assert_eq!(all, [GUARD; 32], "{codec} at {skew}");
                    inside
                });
            assert!(
                unpacked == decompress(&cpu(), &packed).unwrap()
                    && (codec == Codec::Zfp || unpacked == raw)
            );
        }
    }
}

#[test]
fn any_range_decompresses_alone() {
    let mut rng = rng();
    for codec in CONTAINER_CODECS {
        let chunk = chunk_bytes(codec) as u64 / 4;
        let (count, raw) = (3 * chunk + 77, pattern(3 * chunk + 77));
        let builder = builder(codec, ElementType::I32, &raw);
        let start = rng.u64(..count);
        for range in [
            0..0,
            count..count,
            5..6,
            0..chunk,
            chunk - 1..chunk + 1,
            3..3 * chunk + 1,
            2 * chunk..count,
            count - 1..count,
            start..rng.u64(start..count),
        ] {
            // No other chunk may be needed.
            let mut packed = compress(&cpu(), &builder, &raw);
            let is_needed =
                |number: u64| number * chunk < range.end && range.start < (number + 1) * chunk;
            (0..)
                .zip(chunk_ranges(&packed))
                .filter(|(number, _)| !is_needed(*number))
                .for_each(|(_, own)| packed[own].fill(0xff));
            let expected = &raw[4 * range.start as usize..4 * range.end as usize];
            for (engine, plan) in [engine(), cpu()].iter().zip(plans(&builder)) {
                let part = plan
                    .decompress_buffer(&engine.upload(&packed).unwrap(), range.clone())
                    .unwrap();
                let mut on_host = vec![0; expected.len()];
                plan.decompress_slice(&packed, range.clone(), &mut on_host).unwrap();
                assert!(
                    part.to_host().unwrap().as_slice() == expected && on_host == expected,
                    "{codec} {range:?}"
                );
            }
        }
    }
}

#[test]
fn the_least_budget_works_and_less_is_refused() {
    let raw = pattern(70_000);
    for codec in CONTAINER_CODECS {
        let builder = builder(codec, ElementType::I32, &raw);
        let message = builder.clone().scratch_budget(100).build(&engine()).unwrap_err().to_string();
        let least: u64 = message.split(' ').nth_back(1).unwrap().parse().unwrap();
        assert!(builder.clone().scratch_budget(least - 1).build(&engine()).is_err());
        let plan = builder.scratch_budget(least).build(&engine()).unwrap();
        assert_eq!(plan.scratch_bytes(), least);
        let packed = plan.compress_buffer(&engine().upload(&raw).unwrap()).unwrap();
        assert!(
            plan.decompress_buffer(&packed, 1..).unwrap().to_host().unwrap().as_slice()
                == &raw[4..]
        );
    }
}

#[test]
fn one_plan_works_on_a_stream_between_pinned_buffers_with_no_wait() {
    let engine = engine();
    let stream = Stream::new(device_of(&engine).unwrap()).unwrap();
    for codec in CONTAINER_CODECS {
        let plan = Plan::builder(codec, ElementType::I32, [20_001]).build(&engine).unwrap();
        let [mut input, mut packed, mut output] =
            [plan.raw_size(), plan.max_compressed_size(), plan.raw_size()]
                .map(|bytes| PinnedBuffer::new(&engine, bytes as usize).unwrap());
        let scratch = [(); 2].map(|()| engine.allocate(plan.scratch_bytes()).unwrap());
        for raw in [pattern(20_001), pattern(20_002)[4..].to_vec()] {
            input.as_mut_slice().copy_from_slice(&raw);
            // SAFETY: all buffers outlive the waits.
            let (first, second) = unsafe {
                let first = plan
                    .compress(input.span(), packed.span(), scratch[0].span(), stream.handle())
                    .unwrap();
                (
                    first,
                    plan.decompress(
                        packed.span(),
                        ..,
                        output.span(),
                        scratch[1].span(),
                        stream.handle(),
                    )
                    .unwrap(),
                )
            };
            assert_eq!(second.device_status().map(DeviceSpan::len), Some(16));
            assert!(
                second.wait().unwrap() == plan.raw_size()
                    && first.wait().unwrap() < plan.raw_size() / 2
            );
            assert!(output.as_slice() == raw);
        }
    }
}

#[test]
fn settings_that_do_not_fit_are_named() {
    use {Codec as C, ElementType as E};
    let of = |codec, element_type| Plan::builder(codec, element_type, [8]);
    let cases: [(PlanBuilder, &str); 12] = [
        (of(C::Cascaded, E::F32), "takes integers"),
        (of(C::Bitplane, E::I32).error(0.5), "only for f16"),
        (of(C::Bitplane, E::F32).error(-1.0), "finite number"),
        (of(C::Bitplane, E::F32).error(f64::NAN), "finite number"),
        (of(C::Lz4, E::U8).level(3), "no other codec"),
        (of(C::Lz4, E::U8).passes(Passes::new(1, 1, true).unwrap()), "only cascaded"),
        (of(C::Zfp, E::F32), "needs a rate"),
        (of(C::Zfp, E::F32).rate(0.0), "above 0"),
        (of(C::Zfp, E::I32).rate(8.0), "f32 and f64"),
        (Plan::builder(C::Zfp, E::F32, [2, 2, 2, 2]).rate(8.0), "1 to 3 dimensions"),
        (Plan::builder(C::Zfp, E::F32, [70_000, 1, 1]).rate(8.0), "1 to 65536"),
        (Plan::builder(C::Lz4, E::U64, [u64::MAX, 2]), "more than"),
    ];
    for (builder, cause) in cases {
        let message = builder.build(&cpu()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let [on_device, on_cpu] = plans(&of(C::Lz4, E::U8));
    assert!(
        on_cpu.compress_slice(&[0; 7], &mut [0; 99]).unwrap_err().to_string().contains("8 bytes")
    );
    assert!(
        on_cpu
            .compress_slice(&[0; 8], &mut [0; 9])
            .unwrap_err()
            .to_string()
            .contains("room for 64")
    );
    assert!(
        on_cpu
            .decompress_slice(&[0; 99], 3..9, &mut [0; 9])
            .unwrap_err()
            .to_string()
            .contains("3..9")
    );
    assert!(
        on_device
            .compress_buffer(&cpu().upload(&[0; 8]).unwrap())
            .unwrap_err()
            .to_string()
            .contains("is not on")
    );
}

#[test]
#[ignore = "it needs NVRTC; CI runs it"]
fn nvrtc_compiles_every_kernel() {
    let nvrtc = Nvrtc::find(u32::MAX).unwrap();
    let cases: Vec<_> =
        KERNELS.modules.iter().flat_map(|&module| [(module, 75), (module, 90)]).collect();
    cases.into_par_iter().for_each(|(module, architecture)| {
        assert!(
            nvrtc
                .compile(
                    module,
                    &[pagelift::internal::KERNELS.sources, KERNELS.sources],
                    architecture
                )
                .unwrap()
                .starts_with(b"\x7fELF")
        );
    });
}
