//! The twin of kernels/pack/cascaded.cu.

use std::iter::repeat_n;

use rayon::prelude::*;

use super::planes::{Packing, Width, get_array, put_array, words_of};
use crate::abi::{MAX_PASSES, Number, PACKED_SCHEMES, SAMPLE_WEIGHT, SAMPLED_SCHEME};
use crate::format::container::Container;
use crate::format::{ElementType, Passes};

const LENGTH_WIDTH: Width = Width(16);

/// Flips the signed order into the unsigned one. Deltas are signed.
fn flip(element_type: ElementType, passes: Passes, values: &mut [u64]) {
    if passes.delta > 0 || element_type.number() != Number::Unsigned {
        values.iter_mut().for_each(|value| *value ^= Width(element_type.bits()).top_bit());
    }
}

pub fn encode(element_type: ElementType, passes: Passes, raw: &[u8]) -> Vec<u8> {
    let width = Width(element_type.bits());
    let (mut values, mut words, mut all_lengths) =
        (width.load(raw), vec![passes.scheme() as u16], Vec::<Vec<_>>::new());
    for pass in 0..MAX_PASSES {
        if pass < passes.run_length {
            all_lengths.push(values.chunk_by(PartialEq::eq).map(|run| run.len() as u64).collect());
            values.dedup();
            words.push(values.len() as u16);
        }
        // An earlier pass may have left no value at all.
        if let Some(&first) = values.first().filter(|_| pass < passes.delta) {
            width.put(first, &mut words);
            values =
                values.windows(2).map(|pair| width.wrap(pair[1].wrapping_sub(pair[0]))).collect();
        }
    }
    flip(element_type, passes, &mut values);
    let packing = if passes.packs_bits { Packing::Fitted } else { Packing::FullWidth };
    put_array(width, &values, packing, &mut words);
    all_lengths.iter().for_each(|lengths| put_array(LENGTH_WIDTH, lengths, packing, &mut words));
    bytemuck::cast_slice(&words).to_vec()
}

/// The scheme that packs a sample best.
pub fn choose(container: &Container, raw: &[u8]) -> Passes {
    let (count, stride) = container.sample();
    let sample = raw
        .chunks(container.chunk_bytes() as usize)
        .step_by(stride.max(1) as usize)
        .take(count as usize);
    let cost = |passes: &Passes| {
        let bytes = sample
            .clone()
            .map(|chunk| encode(container.element_type, *passes, chunk).len().min(chunk.len()));
        (
            bytes.sum::<usize>() as u32 * (SAMPLE_WEIGHT + passes.run_length + passes.delta),
            passes.scheme(),
        )
    };
    (0..PACKED_SCHEMES)
        .into_par_iter()
        .map(Passes::of_scheme)
        .min_by_key(cost)
        .unwrap_or(Passes::of_scheme(0))
}

/// What one pass has put aside.
#[derive(Default)]
struct Pass {
    /// The runs, and the elements in all of them.
    runs: Option<(usize, usize)>,
    lengths: Vec<u64>,
    first: Option<u64>,
}

pub fn decode(element_type: ElementType, stored: &[u8], raw: &mut [u8]) -> Option<()> {
    let (width, words) = (Width(element_type.bits()), &mut &words_of(stored)?[..]);
    let scheme =
        Some(u32::from(*words.split_off_first()?)).filter(|&code| code < SAMPLED_SCHEME)?;
    let (passes, mut count) =
        (Passes::of_scheme(scheme), raw.len() / element_type.bytes() as usize);
    let mut all: [Pass; MAX_PASSES as usize] = Default::default();
    for (number, pass) in (0..).zip(&mut all) {
        if number < passes.run_length {
            let runs =
                Some(usize::from(*words.split_off_first()?)).filter(|&runs| runs <= count)?;
            (pass.runs, count) = (Some((runs, count)), runs);
        }
        if number < passes.delta && count > 0 {
            (pass.first, count) = (Some(width.get(words)?), count - 1);
        }
    }
    let mut values = get_array(width, count, words)?;
    flip(element_type, passes, &mut values);
    for Pass { runs, lengths, .. } in &mut all {
        if let Some((runs, elements)) = *runs {
            *lengths = get_array(LENGTH_WIDTH, runs, words)
                .filter(|own| !own.contains(&0) && own.iter().sum::<u64>() == elements as u64)?;
        }
    }
    for Pass { runs, lengths, first } in all.into_iter().rev() {
        if let Some(first) = first {
            let add = |sum: &mut u64, delta| {
                *sum = sum.wrapping_add(delta);
                Some(*sum)
            };
            values = [0].into_iter().chain(values).scan(first, add).collect();
        }
        if runs.is_some() {
            values = values
                .into_iter()
                .zip(lengths)
                .flat_map(|(value, length)| repeat_n(value, length as usize))
                .collect();
        }
    }
    words.is_empty().then(|| width.store(values, raw))
}
