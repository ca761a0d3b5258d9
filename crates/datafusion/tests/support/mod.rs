//! What the tests and the benchmark share.
#![allow(dead_code, reason = "each uses a part")]

pub mod queries;
pub mod tpch;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::SessionContext;
use pagelift::{DeviceChoice, Engine};

/// On the device that `PAGELIFT_DEVICE` names, or else on `default`.
pub fn engine(default: DeviceChoice) -> Engine {
    let device = std::env::var("PAGELIFT_DEVICE").map_or(default, |name| name.parse().unwrap());
    Engine::builder().device(device).build().unwrap()
}

/// The batches of all statements.
pub async fn run(context: &SessionContext, sql: &str) -> Vec<RecordBatch> {
    let mut batches = Vec::new();
    for statement in sql.split_terminator(';') {
        let result = async { context.sql(statement).await?.collect().await }.await;
        batches.extend(result.unwrap_or_else(|error| panic!("{statement}: {error}")));
    }
    batches
}

/// Each row as text, with its types. They are sorted, because ties may come in any order.
pub fn rows(batches: &[RecordBatch]) -> Vec<String> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
    for batch in batches {
        let format =
            |column| (ArrayFormatter::try_new(column, &options).unwrap(), column.data_type());
        let columns: Vec<_> = batch.columns().iter().map(AsRef::as_ref).map(format).collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            columns
                .iter()
                .map(|(values, data_type)| format!("{}: {data_type}", values.value(row)))
                .collect::<Vec<_>>()
                .join(" | ")
        }));
    }
    rows.sort();
    rows
}
