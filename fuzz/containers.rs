//! An input is what `pagelift-pack` writes. Its CRCs are set right, so that the decoders see it.

use pagelift_pack::{Codec, ElementType, Error, Plan};

use crate::Target;
use crate::support::{cpu_engine, engine};

pub const TARGETS: &[(&str, &dyn Target)] = &[("pack", &Containers)];

const HEADER_BYTES: usize = 32;
const ENTRY_BYTES: usize = 16;

struct Containers;

/// It stops at the first entry whose chunk is not there.
fn set_crcs(bytes: &mut [u8]) -> Option<()> {
    let header = bytes.get_mut(..HEADER_BYTES).filter(|header| header.starts_with(b"PLPK"))?;
    let (fields, crc) = header.split_last_chunk_mut()?;
    *crc = crc32fast::hash(fields).to_le_bytes();
    for (number, at) in (0u32..).zip((HEADER_BYTES..).step_by(ENTRY_BYTES)) {
        let entry = bytes.get(at..at + ENTRY_BYTES)?;
        let start = u64::from_le_bytes(*entry.first_chunk()?) as usize;
        let length = u32::from_le_bytes(*entry[8..].first_chunk()?) as usize;
        let chunk =
            bytes.get(start..).filter(|_| start > at)?.get(..length.next_multiple_of(16))?;
        let crc = crc32fast::hash(&[chunk, &entry[..12], &number.to_le_bytes()].concat());
        bytes[at + 12..at + ENTRY_BYTES].copy_from_slice(&crc.to_le_bytes());
    }
    Some(())
}

impl Target for Containers {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let (engine, raw): (_, Vec<f32>) =
            (cpu_engine(), (0..600).map(|place| (place / 9) as f32).collect());
        let of = |codec, element_type| Plan::builder(codec, element_type, [600]);
        let lossless = [
            Codec::Lz4,
            Codec::Snappy,
            Codec::Zstd,
            Codec::Deflate,
            Codec::Cascaded,
            Codec::Bitplane,
        ];
        let lossy = [
            of(Codec::Bitplane, ElementType::F32).error(0.5),
            of(Codec::Zfp, ElementType::F32).rate(6.0),
            Plan::builder(Codec::Zfp, ElementType::F32, [10, 10, 6]).rate(3.0),
        ];
        let raw = engine.upload(bytemuck::cast_slice(&raw)).unwrap();
        let builders = lossless.map(|codec| of(codec, ElementType::I32)).into_iter().chain(lossy);
        let packed = builders.map(|builder| builder.build(&engine)?.compress_buffer(&raw));
        packed.map(|packed| packed.unwrap().to_host().unwrap().to_vec()).collect()
    }

    fn check(&self, input: &[u8]) {
        let mut packed = input.to_vec();
        set_crcs(&mut packed);
        for engine in [cpu_engine(), engine()] {
            let Ok(plan) = Plan::from_header(&engine, &packed) else { return };
            match plan.decompress_buffer(&engine.upload(&packed).unwrap(), ..) {
                Ok(raw) => assert_eq!(raw.len(), plan.raw_size()),
                Err(Error::Engine(
                    error @ (pagelift::Error::Device(_) | pagelift::Error::Internal(_)),
                )) => panic!("{error}"),
                Err(_) => {}
            }
        }
    }
}
