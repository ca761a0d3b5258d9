//! Embeddings and time series.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use pagelift::arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    TimestampMicrosecondArray,
};
use pagelift::arrow::datatypes::{DataType, Field};

use super::{Batch, normal};

const DIMENSIONS: usize = 1024;
const SENSORS: usize = 100;
/// 2024-01-01.
pub const START_MICROS: i64 = 1_704_067_200_000_000;
const MICROS_PER_READING: i64 = 10_000;

pub fn embeddings(rows: Range<u64>, rng: &mut Rng) -> Batch {
    let vector = |_| {
        let values: [f32; DIMENSIONS] = std::array::from_fn(|_| normal(rng));
        let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
        values.map(|value| value / length)
    };
    let items = Float32Array::from(rows.clone().flat_map(vector).collect::<Vec<_>>());
    let field = Field::new_list_field(DataType::Float32, false);
    let vectors =
        FixedSizeListArray::try_new(field.into(), DIMENSIONS as i32, Arc::new(items), None)?;
    let ids = Int64Array::from_iter_values(rows.map(|row| row as i64));
    RecordBatch::try_from_iter([
        ("id", Arc::new(ids) as ArrayRef),
        ("embedding", Arc::new(vectors)),
    ])
}

/// Sensors report in turn. Each temperature drifts, and has two decimals.
pub fn timeseries(rows: Range<u64>, rng: &mut Rng) -> Batch {
    let time =
        |row| START_MICROS + row as i64 * MICROS_PER_READING + rng.i64(0..MICROS_PER_READING);
    let times =
        TimestampMicrosecondArray::from_iter_values(rows.clone().map(time)).with_timezone("UTC");
    let sensors =
        Int32Array::from_iter_values(rows.clone().map(|row| (row % SENSORS as u64) as i32));
    let mut levels: [f64; SENSORS] = std::array::from_fn(|sensor| 15.0 + sensor as f64 / 10.0);
    let temperatures = Float64Array::from_iter_values(sensors.values().iter().map(|&sensor| {
        levels[sensor as usize] += f64::from(normal(rng)) / 20.0;
        (levels[sensor as usize] * 100.0).round() / 100.0
    }));
    let voltages: Float32Array =
        rows.map(|_| (rng.u8(..50) > 0).then(|| 3.3 + normal(rng) / 100.0)).collect();
    RecordBatch::try_from_iter_with_nullable([
        ("time", Arc::new(times) as ArrayRef, false),
        ("sensor", Arc::new(sensors), false),
        ("temperature", Arc::new(temperatures), false),
        ("voltage", Arc::new(voltages), true),
    ])
}
