//! Long documents. Words and phrases recur by Zipf's law, so they compress about as prose does.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use pagelift::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

use super::{Batch, normal, zipf};

const WORDS: usize = 50_000;
const PHRASES: usize = 20_000;
/// Lengths are log-normal, with a mean of about 10 KB.
const MEDIAN_BYTES: f32 = 6_100.0;

/// Common words are short.
static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(0);
    let word = |rank: usize| {
        let mut letter = |letters: &[u8]| char::from(letters[zipf(letters.len(), &mut rng)]);
        let syllables = 1 + (rank + 1).ilog10() as usize * 2 / 3;
        (0..syllables)
            .flat_map(|_| [letter(b"tnsrhldcmfpgwbvk"), letter(b"eaoiuy"), letter(b"nrslt")])
            .collect()
    };
    (0..WORDS).map(word).collect()
});

static PHRASEBOOK: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(1);
    let phrase = |_| (0..rng.usize(2..6)).map(|_| word(&mut rng)).collect::<Vec<_>>().join(" ");
    (0..PHRASES).map(phrase).collect()
});

pub fn word(rng: &mut Rng) -> &'static str {
    &VOCABULARY[zipf(WORDS, rng)]
}

fn document(rng: &mut Rng) -> String {
    let (bytes, mut text) = ((MEDIAN_BYTES * normal(rng).exp()) as usize, String::new());
    while text.len() < bytes {
        for _ in 0..rng.usize(3..14) {
            text.push_str(if rng.u8(..4) == 0 {
                &PHRASEBOOK[zipf(PHRASES, rng)]
            } else {
                word(rng)
            });
            text.push(' ');
        }
        text.pop();
        text.push_str([". ", ". ", ", ", ".\n"][rng.usize(..4)]);
    }
    text
}

pub fn block(rows: Range<u64>, rng: &mut Rng) -> Batch {
    let ids = Int64Array::from_iter_values(rows.clone().map(|row| row as i64));
    let documents = StringArray::from_iter_values(rows.map(|_| document(rng)));
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("text", Arc::new(documents))])
}
