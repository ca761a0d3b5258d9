use std::fs::File;
use std::path::Path;

use arrow::array::*;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema};
use pagelift::Engine;
use pagelift::internal::child_types;
use pagelift::write::{WriteBuilder, Written};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use tempfile::TempPath;

use crate::datasets::support::cast;
use crate::support::files::{reference, save};

#[track_caller]
pub fn finish(builder: WriteBuilder, table: &RecordBatch) -> Written {
    let mut writer = builder.build().unwrap();
    writer.write_host(table).unwrap();
    writer.finish().unwrap()
}

#[track_caller]
pub fn written(
    engine: &Engine,
    table: &RecordBatch,
    change: impl FnOnce(WriteBuilder) -> WriteBuilder,
) -> TempPath {
    let path = save(&[]);
    finish(change(engine.write(&path, table.schema())), table);
    path
}

pub fn metadata(path: &Path) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    reader.parse_and_finish(&File::open(path).unwrap()).unwrap()
}

/// Parquet has its own names for the items of lists and maps, and no unit of seconds.
fn retyped(data: &ArrayData, wanted: &DataType) -> ArrayData {
    if !wanted.is_nested() {
        return cast(&make_array(data.clone()), wanted).to_data();
    }
    let children = data.child_data().iter().zip(child_types(wanted));
    let children = children.map(|(child, wanted)| retyped(child, &wanted)).collect();
    let builder = data.clone().into_builder().data_type(wanted.clone()).child_data(children);
    // SAFETY: the children keep their lengths. The crate gives a null parent null children, whatever
    // their fields say, which validation refuses.
    unsafe { builder.build_unchecked() }
}

pub fn with_schema(table: &RecordBatch, schema: &Schema) -> RecordBatch {
    let column = |(column, field): (&ArrayRef, &arrow::datatypes::FieldRef)| {
        make_array(retyped(&column.to_data(), field.data_type()))
    };
    let columns = table.columns().iter().zip(schema.fields()).map(column).collect();
    RecordBatch::try_new(schema.clone().into(), columns).unwrap()
}

#[track_caller]
pub fn assert_same(read: &RecordBatch, table: &RecordBatch) {
    let read = with_schema(read, table.schema_ref());
    assert_eq!(read.num_rows(), table.num_rows());
    for (ours, theirs) in read.columns().iter().zip(table.columns()) {
        let first = || (0..ours.len()).find(|&row| *ours.slice(row, 1) != *theirs.slice(row, 1));
        assert!(ours == theirs, "{} differs at row {:?}", ours.data_type(), first());
    }
}

/// As the `parquet` crate reads them.
#[track_caller]
pub fn assert_holds<P: AsRef<Path>>(files: impl IntoIterator<Item = P>, table: &RecordBatch) {
    let read = |file: P| with_schema(&reference(file.as_ref()), table.schema_ref());
    let parts = Vec::from_iter(files.into_iter().map(read));
    assert_same(&concat_batches(table.schema_ref(), &parts).unwrap(), table);
}
