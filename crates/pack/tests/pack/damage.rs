//! Any bytes give values or an error.

use pagelift_pack::{Codec, ElementType, Passes, PlanBuilder};

use crate::support::*;

/// Two chunks of numbers, or one of bytes.
fn small_containers() -> impl Iterator<Item = (PlanBuilder, Vec<u8>)> {
    let raw = pattern(4500);
    let mut builders =
        CONTAINER_CODECS.map(|codec| builder(codec, ElementType::I32, &raw)).to_vec();
    builders.push(
        builder(Codec::Cascaded, ElementType::I32, &raw).passes(Passes::new(2, 2, true).unwrap()),
    );
    builders.push(builder(Codec::Bitplane, ElementType::F32, &raw).error(1e-44));
    builders.into_iter().map(move |builder| (builder.clone(), compress(&cpu(), &builder, &raw)))
}

#[test]
fn a_truncated_or_mutated_container_is_an_error() {
    let mut rng = rng();
    for (builder, packed) in small_containers() {
        for (number, (engine, plan)) in [engine(), cpu()].iter().zip(plans(&builder)).enumerate() {
            // The emulator takes every byte of the header and the index, and some of the others.
            let is_thorough = on_card() || number == 1;
            for at in (0..packed.len())
                .filter(|&at| is_thorough || at < 64 || at % 61 == 0 || at + 1 == packed.len())
            {
                let mut mutated = packed.clone();
                mutated[at] ^= 1 << rng.u32(..8);
                for damaged in [&packed[..at], &mutated] {
                    assert!(
                        plan.decompress_buffer(&engine.upload(damaged).unwrap(), ..).is_err(),
                        "{builder:?} at {at}"
                    );
                    assert!(decompress(&cpu(), damaged).is_err());
                }
            }
        }
    }
}

#[test]
fn errors_say_what_is_wrong() {
    let (builder, packed) = small_containers().nth(5).unwrap();
    let changed = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = packed.clone();
        change(&mut bytes);
        bytes
    };
    let later_version = |bytes: &mut Vec<u8>| {
        bytes[4] = 2;
        let crc = crc32fast::hash(&bytes[..28]);
        bytes[28..32].copy_from_slice(&crc.to_le_bytes());
    };
    let cases = [
        (
            changed(&|bytes| bytes[chunk_ranges(&packed)[1].start] ^= 1),
            "chunk 1 does not match its CRC-32",
        ),
        (changed(&|bytes| bytes[32..64].rotate_left(16)), "chunk"),
        (changed(&|bytes| bytes.truncate(packed.len() - 1)), "ends too early"),
        (changed(&|bytes| bytes[9] ^= 1), "header does not match"),
        (changed(&later_version), "version 2 needs a later release"),
        (b"PAR1".to_vec(), "neither"),
    ];
    for ((damaged, cause), engine) in
        cases.iter().flat_map(|case| [(case, engine()), (case, cpu())])
    {
        let message = decompress(&engine, damaged).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let other = engine().upload(&small_containers().nth(4).unwrap().1.repeat(2)).unwrap();
    assert!(
        plans(&builder)[0]
            .decompress_buffer(&other, ..)
            .unwrap_err()
            .to_string()
            .contains("not this plan's")
    );
}

/// The decoders are what stands between such bytes and memory.
#[test]
fn damage_with_a_right_crc_means_the_same_to_both_devices() {
    let (mut rng, mut refused) = (rng(), 0);
    for (builder, packed) in small_containers() {
        for _ in 0..if on_card() { 600 } else { 60 } {
            let (mut damaged, number) = (packed.clone(), rng.usize(..chunk_ranges(&packed).len()));
            let (chunk, entry) = (chunk_ranges(&packed)[number].clone(), 32 + 16 * number);
            for _ in 0..rng.usize(1..4) {
                // The first words say how to read the others.
                let reach = if rng.bool() { chunk.len() } else { chunk.len().min(48) };
                damaged[chunk.start + rng.usize(..reach)] ^=
                    if rng.bool() { 1 << rng.u32(..8) } else { rng.u8(..) };
            }
            let covered = [
                &damaged[chunk.start..chunk.end.next_multiple_of(16)],
                &damaged[entry..entry + 12],
                &(number as u32).to_le_bytes(),
            ]
            .concat();
            damaged[entry + 12..entry + 16]
                .copy_from_slice(&crc32fast::hash(&covered).to_le_bytes());
            let [ours, theirs] = [engine(), cpu()]
                .map(|engine| decompress(&engine, &damaged).map_err(|error| error.to_string()));
            assert!(
                ours.iter().len() == 1 || ours == Err(format!("chunk {number} is corrupt")),
                "{:?}",
                ours.err()
            );
            // The libraries refuse some harmless streams that the kernels take.
            let is_numeric = matches!(packed[6], 5 | 6);
            assert!(
                ours == theirs || (!is_numeric && (ours.is_err() || theirs.is_err())),
                "{builder:?}"
            );
            refused += usize::from(ours.is_err());
        }
    }
    assert!(refused > 100);
}
