//! An input is a byte that picks the codec and a number of copies, and then the bytes to compress.

use crate::Target;
use crate::compressing::{COMPRESSORS, compress_checked};
use crate::support::data::{KINDS, generate};
use crate::support::engine;

pub const TARGETS: &[(&str, &dyn Target)] = &[("compress", &Compressors)];

/// Most inputs are taken as they are. Some are repeated up to these sizes, which pass a stripe and a
/// chunk.
const LEAST_SIZES: [usize; 8] = [0, 0, 0, 0, 0, 0, 9000, 66_000];

struct Compressors;

impl Target for Compressors {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let seed = |choice: usize| {
            let size = [40, 300, 1500, 6000][choice / 5 % 4];
            [vec![choice as u8], generate(KINDS[choice / 2 % KINDS.len()], size, choice as u64)]
                .concat()
        };
        (0..COMPRESSORS.len() * LEAST_SIZES.len()).map(seed).collect()
    }

    /// The output is within the bound, and the reference library gives the bytes back.
    fn check(&self, input: &[u8]) {
        let Some((&choice, bytes)) = input.split_first() else { return };
        let codec = COMPRESSORS[usize::from(choice) % COMPRESSORS.len()];
        let least = LEAST_SIZES[usize::from(choice) / COMPRESSORS.len() % LEAST_SIZES.len()];
        let repeated = bytes.iter().cycle().take(bytes.len().max(least));
        compress_checked(&engine(), codec, &[repeated.copied().collect()]);
    }
}
