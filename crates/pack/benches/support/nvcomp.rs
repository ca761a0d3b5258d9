//! nvCOMP's batched codecs, as peers. It is loaded from `PAGELIFT_NVCOMP`, never linked.
//!
//! It gets its best case: its descriptors are on the device already, and each chunk stays in a slot
//! of its own, with no index and no checksum.

use bytemuck::{cast_slice, pod_collect_to_vec};
use libloading::Library;
use pagelift::{DeviceBuffer, Engine};
use pagelift_pack::{Codec, ElementType};

use crate::nvcomp_types::{Compress, Decompress, MaxOutput, Options, TempSize};

/// That of nvCOMP's managers.
const CHUNK_BYTES: u64 = 64 << 10;
const SLOT_ALIGNMENT: u64 = 256;

/// A codec with its options.
pub struct Peer {
    pub name: &'static str,
    function: &'static str,
    compression: Options,
    decompression: Options,
}

impl Peer {
    /// Those that stand against one of ours.
    pub fn all(codec: Codec, element_type: ElementType, error: f64) -> Vec<Self> {
        let number = match element_type {
            ElementType::I32 => 4,
            ElementType::I64 => 6,
            ElementType::F32 => 11,
            _ => 0,
        };
        let options = |words: &[u64]| {
            Options(std::array::from_fn(|place| words.get(place).copied().unwrap_or(0)))
        };
        let peer = |name, function, compression: &[u64], decompression: &[u64]| Self {
            name,
            function,
            compression: options(compression),
            decompression: options(decompression),
        };
        // Its default encodings and level. Its decompressor is told the type and the mode.
        let cascaded = |name, mode: u64| {
            peer(name, "Cascaded", &[number | mode << 32, 1, 0, 7, 3], &[0, number | mode << 32, 1])
        };
        match codec {
            Codec::Lz4 => {
                vec![peer("LZ4", "LZ4", &[], &[]), peer("LZ4, as 32-bit words", "LZ4", &[4], &[])]
            }
            Codec::Snappy => vec![peer("Snappy", "Snappy", &[], &[])],
            Codec::Cascaded => vec![cascaded("Cascaded", 1), cascaded("Cascaded, symmetric", 2)],
            Codec::Bitplane if error > 0.0 => {
                vec![peer("Bitcomp", "Bitcomp", &[number << 32, (2.0 * error).to_bits(), 1], &[])]
            }
            // No column has a negative value, and it packs better if it knows that.
            Codec::Bitplane => vec![peer(
                "Bitcomp",
                "Bitcomp",
                &[(number + u64::from(element_type != ElementType::F32)) << 32],
                &[],
            )],
            _ => Vec::new(),
        }
    }

    /// The compressed bytes, and the seconds of each direction. `time` runs its argument and waits.
    pub fn measure(
        &self,
        library: &Library,
        engine: &Engine,
        raw: &DeviceBuffer,
        time: impl Fn(&mut dyn FnMut()) -> f64,
    ) -> (u64, [f64; 2]) {
        let (count, name) = (raw.len().div_ceil(CHUNK_BYTES), |verb| {
            format!("nvcompBatched{}{verb}", self.function)
        });
        let array = |item: &dyn Fn(u64) -> u64| {
            engine.upload(cast_slice(&(0..count).map(item).collect::<Vec<_>>())).unwrap()
        };
        let at = |buffer: &DeviceBuffer| buffer.span().address();
        let (mut slot_bytes, mut temp_bytes) = (0, [0; 2]);
        // SAFETY: the types are those of nvCOMP 6.0's headers, and all buffers outlive the waits.
        unsafe {
            assert_eq!(
                library.get::<MaxOutput>(name("CompressGetMaxOutputChunkSize")).unwrap()(
                    CHUNK_BYTES,
                    self.compression,
                    &mut slot_bytes
                ),
                0
            );
            for (verb, options, bytes) in [
                ("CompressGetTempSize", self.compression, 0),
                ("DecompressGetTempSize", self.decompression, 1),
            ] {
                assert_eq!(
                    library.get::<TempSize>(name(verb)).unwrap()(
                        count,
                        CHUNK_BYTES,
                        options,
                        &mut temp_bytes[bytes],
                        raw.len(),
                        0
                    ),
                    0
                );
            }
            let slot_bytes = slot_bytes.next_multiple_of(SLOT_ALIGNMENT);
            let [slots, copy, temp] =
                [count * slot_bytes, raw.len(), temp_bytes[0].max(temp_bytes[1])]
                    .map(|bytes| engine.allocate(bytes).unwrap());
            let starts = [(raw, CHUNK_BYTES), (&slots, slot_bytes), (&copy, CHUNK_BYTES)]
                .map(|(buffer, step)| array(&|chunk| at(buffer) + chunk * step));
            let ([inputs, packed, outputs], raw_sizes) = (
                starts.each_ref().map(at),
                array(&|chunk| CHUNK_BYTES.min(raw.len() - chunk * CHUNK_BYTES)),
            );
            let [sizes, written, statuses] = [(); 3].map(|()| array(&|_| 0));
            let compress = library.get::<Compress>(name("CompressAsync")).unwrap();
            let decompress = library.get::<Decompress>(name("DecompressAsync")).unwrap();
            let seconds = [
                time(&mut || {
                    assert_eq!(
                        compress(
                            inputs,
                            at(&raw_sizes),
                            CHUNK_BYTES,
                            count,
                            at(&temp),
                            temp.len(),
                            packed,
                            at(&sizes),
                            self.compression,
                            at(&statuses),
                            0
                        ),
                        0
                    )
                }),
                time(&mut || {
                    assert_eq!(
                        decompress(
                            packed,
                            at(&sizes),
                            at(&raw_sizes),
                            at(&written),
                            count,
                            at(&temp),
                            temp.len(),
                            outputs,
                            self.decompression,
                            at(&statuses),
                            0
                        ),
                        0
                    )
                }),
            ];
            let sum = |sizes: &DeviceBuffer| {
                pod_collect_to_vec::<_, u64>(&sizes.to_host().unwrap()).iter().sum::<u64>()
            };
            assert!(sum(&written) == raw.len() && sum(&statuses) == 0, "{} has failed", self.name);
            (sum(&sizes), seconds)
        }
    }
}
