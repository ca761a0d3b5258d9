use std::sync::Arc;

use pagelift::arrow::array::*;
use pagelift::arrow::datatypes::{Float32Type, Int16Type};
use pagelift::arrow::ipc::writer::StreamWriter;
use pagelift::{DeviceBatch, Engine, Input};
use pagelift_pack::{Codec, PackedBatch};

use crate::support::*;

pub fn rows() -> RecordBatch {
    let numbers = || (0..1000).map(|row| (row % 7 > 0).then_some(row));
    let words: Vec<_> =
        numbers().map(|row| row.map(|row| format!("a word that is long, {}", row % 13))).collect();
    let columns: [(_, ArrayRef); 8] = [
        ("integer", Arc::new(Int32Array::from_iter(numbers()))),
        ("decimal", Arc::new(Decimal128Array::from_iter(numbers().map(|row| row.map(i128::from))))),
        (
            "flag",
            Arc::new(BooleanArray::from_iter(numbers().map(|row| row.map(|row| row % 3 == 0)))),
        ),
        ("text", Arc::new(StringArray::from(words.clone()))),
        ("view", Arc::new(StringViewArray::from(words.clone()))),
        (
            "dictionary",
            Arc::new(DictionaryArray::<Int16Type>::from_iter(words.iter().map(Option::as_deref))),
        ),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(
                numbers().map(|row| row.map(|row| [Some(row as f32), None])),
            )),
        ),
        ("null", Arc::new(NullArray::new(1000))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn on(engine: &Engine, rows: &RecordBatch) -> DeviceBatch {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref()).unwrap();
    writer.write(rows).unwrap();
    engine.read([Input::bytes("rows", writer.into_inner().unwrap())]).read_all().unwrap().remove(0)
}

#[test]
fn a_batch_unpacks_where_it_is_and_on_the_other_device() {
    let rows = rows();
    for (codec, [here, there]) in CONTAINER_CODECS
        .into_iter()
        .flat_map(|codec| [(codec, [engine(), cpu()]), (codec, [cpu(), engine()])])
    {
        let batch = on(&here, &rows);
        let packed = PackedBatch::pack(&here, &batch, codec).unwrap();
        assert!(packed.size_bytes() < batch.size_bytes() / 2, "{codec}");
        let sent = PackedBatch::from_bytes(&there, &packed.to_bytes().unwrap()).unwrap();
        assert!(
            [packed, sent].iter().all(|packed| packed.unpack().unwrap().to_host().unwrap() == rows),
            "{codec}"
        );
    }
    assert!(PackedBatch::pack(&cpu(), &on(&cpu(), &rows), Codec::Zfp).is_err());
}

#[test]
fn damaged_bytes_are_an_error_and_forged_ones_no_invalid_batch() {
    let (bytes, mut rng) = (
        PackedBatch::pack(&cpu(), &on(&cpu(), &rows()), Codec::Cascaded)
            .unwrap()
            .to_bytes()
            .unwrap(),
        rng(),
    );
    let unpack = |bytes: &[u8]| PackedBatch::from_bytes(&cpu(), bytes)?.unpack();
    let described = 16 + bytemuck::pod_read_unaligned::<u64>(&bytes[8..16]) as usize;
    for at in (0..described).chain((described..bytes.len()).step_by(23)) {
        let mut mutated = bytes.clone();
        mutated[at] ^= 1 << rng.u32(..8);
        assert!(unpack(&bytes[..at]).is_err() && unpack(&mutated).is_err(), "at {at}");
        let crc = crc32fast::hash(&mutated[..described]);
        mutated[described..described + 4].copy_from_slice(&crc.to_le_bytes());
        for column in unpack(&mutated)
            .iter()
            .flat_map(|batch| cpu().download(batch).unwrap().columns().to_vec())
        {
            column.to_data().validate_full().unwrap();
        }
    }
}
