use std::sync::OnceLock;

use fastrand::Rng;
use pagelift::{DeviceChoice, Engine};
use pagelift_pack::{Codec, ElementType, Plan, PlanBuilder};

pub const CONTAINER_CODECS: [Codec; 6] =
    [Codec::Lz4, Codec::Snappy, Codec::Zstd, Codec::Deflate, Codec::Cascaded, Codec::Bitplane];
pub const INTEGERS: [ElementType; 8] = {
    use ElementType::*;
    [U8, I8, U16, I16, U32, I32, U64, I64]
};

pub fn device() -> DeviceChoice {
    std::env::var("PAGELIFT_DEVICE").map_or(DeviceChoice::Emulator, |name| name.parse().unwrap())
}

pub fn on_card() -> bool {
    matches!(device(), DeviceChoice::Cuda(_))
}

fn seed() -> u64 {
    std::env::var("PAGELIFT_SEED").map_or(0, |seed| seed.parse().unwrap())
}

pub fn rng() -> Rng {
    Rng::with_seed(seed())
}

/// A card's engine is shared. Emulators are not, since each runs one kernel at a time.
pub fn engine() -> Engine {
    let open =
        || Engine::builder().device(device()).emulator_seed(seed()).threads(4).build().unwrap();
    static SHARED: OnceLock<Engine> = OnceLock::new();
    thread_local!(static OWN: OnceLock<Engine> = const { OnceLock::new() });
    if on_card() {
        SHARED.get_or_init(open).clone()
    } else {
        OWN.with(|own| own.get_or_init(open).clone())
    }
}

pub fn cpu() -> Engine {
    static CPU: OnceLock<Engine> = OnceLock::new();
    CPU.get_or_init(|| Engine::builder().device(DeviceChoice::Cpu).build().unwrap()).clone()
}

/// On the tested device, and on the CPU.
pub fn plans(builder: &PlanBuilder) -> [Plan; 2] {
    [engine(), cpu()].map(|engine| builder.clone().build(&engine).unwrap())
}

pub fn builder(codec: Codec, element_type: ElementType, raw: &[u8]) -> PlanBuilder {
    Plan::builder(codec, element_type, [raw.len() as u64 / element_type.bytes()])
}

pub fn random_bytes(count: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rng.fill(&mut bytes);
    bytes
}

/// The low bytes of each.
pub fn narrowed(element_type: ElementType, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values
        .into_iter()
        .flat_map(|value| value.to_le_bytes().into_iter().take(element_type.bytes() as usize))
        .collect()
}

/// 32-bit numbers that every codec can shrink.
pub fn pattern(count: u64) -> Vec<u8> {
    narrowed(ElementType::I32, (0..count).map(|place| place / 700 * 3 + place % 70 / 9))
}

pub fn compress(engine: &Engine, builder: &PlanBuilder, raw: &[u8]) -> Vec<u8> {
    let packed =
        builder.clone().build(engine).unwrap().compress_buffer(&engine.upload(raw).unwrap());
    packed.unwrap().to_host().unwrap().to_vec()
}

pub fn decompress(engine: &Engine, packed: &[u8]) -> pagelift_pack::Result<Vec<u8>> {
    let raw = Plan::from_header(engine, packed)?.decompress_buffer(&engine.upload(packed)?, ..)?;
    Ok(raw.to_host()?.to_vec())
}

/// Each device compresses, and each decompresses both results to the same. Returns that, and what the
/// tested device and the CPU have packed.
#[track_caller]
pub fn both_ways(builder: &PlanBuilder, raw: &[u8]) -> (Vec<u8>, [Vec<u8>; 2]) {
    let packed = [engine(), cpu()].map(|engine| compress(&engine, builder, raw));
    let unpacked = decompress(&cpu(), &packed[1]).unwrap();
    assert!(
        decompress(&engine(), &packed[1]).unwrap() == unpacked,
        "the device's reading of {builder:?}"
    );
    if packed[0] != packed[1] {
        for engine in [cpu(), engine()] {
            assert!(
                decompress(&engine, &packed[0]).unwrap() == unpacked,
                "the device's writing of {builder:?}"
            );
        }
    }
    (unpacked, packed)
}

/// Returns the sizes that the tested device and the CPU have packed to.
#[track_caller]
pub fn assert_lossless(builder: &PlanBuilder, raw: &[u8]) -> [usize; 2] {
    let (unpacked, packed) = both_ways(builder, raw);
    assert!(unpacked == raw, "{builder:?}");
    packed.map(|packed| packed.len())
}

/// Where each chunk is, by the index.
pub fn chunk_ranges(packed: &[u8]) -> Vec<std::ops::Range<usize>> {
    let number = |at: usize, bytes: usize| {
        packed[at..at + bytes].iter().rfold(0, |all, &byte| all << 8 | usize::from(byte))
    };
    let range = |chunk: usize| {
        number(32 + 16 * chunk, 8)..number(32 + 16 * chunk, 8) + number(40 + 16 * chunk, 4)
    };
    (0..number(8, 8).div_ceil(number(24, 4))).map(range).collect()
}
