//! An input is a byte that picks the codec and the room, and then a stream.

use pagelift::Codec::{self, *};

use crate::Target;
use crate::support::compress::{assert_bytes, compress, decompress};
use crate::support::data::{KINDS, generate};
use crate::support::{cpu_engine, engine};

pub const TARGETS: &[(&str, &dyn Target)] = &[
    ("snappy", &Streams(&[Snappy])),
    ("lz4", &Streams(&[Lz4, Lz4Hadoop, Lz4Frame])),
    ("zstd", &Streams(&[Zstd])),
    ("deflate", &Streams(&[Deflate, Gzip, Zlib])),
];

/// The last is enough for a buffer to be split.
const CAPACITIES: [usize; 4] = [100, 3000, 20_000, 700_000];

struct Streams(&'static [Codec]);

impl Target for Streams {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let seed = |choice: usize| {
            let (codec, size) =
                (self.0[choice / 4 % self.0.len()], CAPACITIES[choice % 4].min(4000));
            let original = generate(KINDS[choice / 3 % KINDS.len()], size, choice as u64);
            [vec![choice as u8], compress(codec, choice as u32 % 9, &original)].concat()
        };
        (0..48).map(seed).collect()
    }

    /// Where the reference accepts a stream too, the bytes agree.
    fn check(&self, input: &[u8]) {
        let Some((&choice, stream)) = input.split_first() else { return };
        let codec = self.0[usize::from(choice) / 4 % self.0.len()];
        let buffer = [(stream.to_vec(), CAPACITIES[usize::from(choice) % 4])];
        let ours = decompress(&engine(), codec, &buffer).remove(0);
        if let (Ok(_), Ok(expected)) = (&ours, &decompress(&cpu_engine(), codec, &buffer)[0]) {
            assert_bytes(&ours, expected, codec);
        }
    }
}
