//! Too little memory, and sizes past 2^32.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use pagelift::{DeviceAllocator, DeviceBuffer, Engine, StreamHandle};
use pagelift_pack::{Codec, ElementType, Error, Plan};
use rayon::prelude::*;

use crate::support::*;

/// Lends up to `limit` bytes of another engine's memory.
#[derive(Debug)]
struct Limited {
    lender: Engine,
    limit: u64,
    lent: Mutex<HashMap<u64, DeviceBuffer>>,
}

// SAFETY: the lender's buffers are aligned, ready on any stream, and kept until they come back.
unsafe impl DeviceAllocator for Limited {
    fn allocate(&self, bytes: u64, _: StreamHandle) -> Option<u64> {
        let mut lent = self.lent.lock().unwrap();
        (lent.values().map(DeviceBuffer::len).sum::<u64>() + bytes <= self.limit).then(|| {
            let buffer = self.lender.allocate(bytes).unwrap();
            let address = buffer.span().address();
            lent.insert(address, buffer);
            address
        })
    }

    unsafe fn deallocate(&self, address: u64, _: u64, _: StreamHandle) {
        self.lent.lock().unwrap().remove(&address);
    }
}

fn with_memory(limit: u64) -> Engine {
    let allocator = Limited { lender: engine(), limit, lent: Mutex::default() };
    Engine::builder().device(device()).allocator(Arc::new(allocator)).threads(2).build().unwrap()
}

fn is_out_of_memory<T>(result: pagelift_pack::Result<T>) -> bool {
    matches!(result, Err(Error::Engine(pagelift::Error::OutOfMemory { .. })))
}

#[test]
fn too_little_memory_means_smaller_steps_or_an_error() {
    let raw = narrowed(
        ElementType::F32,
        (0..30 * 30 * 90).map(|place| ((place / 50) as f32).sqrt().to_bits().into()),
    );
    let zfp = |rate| Plan::builder(Codec::Zfp, ElementType::F32, [30, 30, 90]).rate(rate);
    let (small, tiny) = (with_memory(300_000), with_memory(9000));
    for builder in [
        builder(Codec::Lz4, ElementType::F32, &raw),
        builder(Codec::Bitplane, ElementType::F32, &raw),
        zfp(9.1),
        zfp(40.0),
    ] {
        let [plan, starved] = [&small, &tiny].map(|engine| builder.clone().build(engine).unwrap());
        let (mut packed, mut unpacked) =
            (vec![0; plan.max_compressed_size() as usize], vec![0; raw.len()]);
        assert!(is_out_of_memory(starved.compress_slice(&raw, &mut packed)));
        plan.compress_slice(&raw, &mut packed).unwrap();
        assert!(is_out_of_memory(starved.decompress_slice(&packed, .., &mut unpacked)));
        plan.decompress_slice(&packed, .., &mut unpacked).unwrap();
        assert!(
            unpacked == decompress(&cpu(), &compress(&cpu(), &builder, &raw)).unwrap(),
            "{builder:?}"
        );
    }
}

#[test]
#[allow(clippy::explicit_write, reason = "`eprintln!` is captured")]
fn an_array_of_five_gigabytes_round_trips_to_its_last_element() {
    if !on_card() {
        return writeln!(std::io::stderr(), "SKIPPED 5.6 GB: it needs a card").unwrap();
    }
    const SHAPE: [usize; 3] = [1601, 5850, 150];
    let wave: Vec<_> = (0..SHAPE[0]).map(|x| (x as f32 / 90.0).sin()).collect();
    let mut field = vec![0f32; SHAPE.iter().product()];
    field.par_chunks_mut(SHAPE[0]).enumerate().for_each(|(line, values)| {
        let (y, z) = ((line % SHAPE[1]) as f32, (line / SHAPE[1]) as f32);
        // None is near zero.
        values
            .iter_mut()
            .zip(&wave)
            .for_each(|(value, wave)| *value = 3.0 + z / 100.0 + wave * (y / 200.0).cos());
    });
    let assert_within = |bytes: &[u8], error: f32| {
        let values: &[f32] = bytemuck::cast_slice(bytes);
        assert!(
            values.len() == field.len()
                && values.par_iter().zip(&field).all(|(is, was)| (is - was).abs() <= error)
        );
    };
    let of = |codec| Plan::builder(codec, ElementType::F32, SHAPE.map(|size| size as u64));
    let raw = engine().upload(bytemuck::cast_slice(&field)).unwrap();
    let mut unpacked = vec![0f32; field.len()];
    for (builder, error) in
        [(of(Codec::Zfp).rate(16.0), 1e-5), (of(Codec::Bitplane), 0.0), (of(Codec::Lz4), 0.0)]
    {
        let plan = builder.build(&engine()).unwrap();
        assert_within(
            &plan
                .decompress_buffer(&plan.compress_buffer(&raw).unwrap(), ..)
                .unwrap()
                .to_host()
                .unwrap(),
            error,
        );
    }

    let small = with_memory(1 << 30);
    let plan = of(Codec::Zfp).rate(16.0).build(&small).unwrap();
    assert!(is_out_of_memory(plan.compress_buffer(&raw)));
    let mut stream = vec![0; plan.max_compressed_size() as usize];
    plan.compress_slice(bytemuck::cast_slice(&field), &mut stream).unwrap();
    plan.decompress_slice(&stream, .., bytemuck::cast_slice_mut(&mut unpacked)).unwrap();
    assert_within(bytemuck::cast_slice(&unpacked), 1e-5);
}
