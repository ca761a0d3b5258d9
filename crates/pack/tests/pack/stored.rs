//! What a release has written keeps opening. These files never change.

use std::path::Path;

use pagelift_pack::PackedBatch;

use crate::support::*;

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pack/version_1").join(name))
        .unwrap()
}

#[test]
fn version_1_opens() {
    let integers = pattern(17_000);
    let floats = |bytes: Vec<u8>| bytemuck::pod_collect_to_vec::<_, f32>(&bytes);
    for engine in [engine(), cpu()] {
        for name in ["lz4", "snappy", "zstd", "deflate", "cascaded", "cascaded_2_2_0", "bitplane"] {
            assert!(decompress(&engine, &stored(name)).unwrap() == integers, "{name}");
        }
        for (name, error) in [("bitplane_f32", 0.0), ("bitplane_lossy", 0.01), ("zfp", 0.001)] {
            let values = floats(decompress(&engine, &stored(name)).unwrap());
            assert_eq!(values.len(), 1200);
            assert!(
                values
                    .iter()
                    .enumerate()
                    .all(|(place, value)| (value - (place as f32 - 99.0) / 7.0).abs() <= error),
                "{name}"
            );
        }
        let batch = PackedBatch::from_bytes(&engine, &stored("batch")).unwrap();
        assert!(batch.unpack().unwrap().to_host().unwrap() == crate::batches::rows());
    }
}
