//! An input is a byte that picks the column and the encoding, two for the count of values, two for
//! the rows, and then the body of a page.

use arrow::datatypes::DataType;
use fastrand::Rng;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::basic::Encoding::{self, *};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::printer::print_schema;
use tempfile::TempPath;

use crate::Target;
use crate::support::craft::{self, Page};
use crate::support::engine;
use crate::support::files::{UnitRows, assert_survives, table, write};
use crate::support::nested::{list, nested_column, record};

type Layouts = fn() -> Vec<(DataType, Encoding)>;

fn each(types: &[DataType], encoding: Encoding) -> Vec<(DataType, Encoding)> {
    types.iter().map(|data_type| (data_type.clone(), encoding)).collect()
}

pub const TARGETS: &[(&str, &dyn Target)] = {
    use DataType::*;
    &[
        (
            "plain",
            &Pages(|| {
                each(
                    &[Boolean, Int16, Float64, Decimal128(30, 2), FixedSizeBinary(5), Utf8, Binary],
                    PLAIN,
                )
            }),
        ),
        ("dictionary", &Pages(|| each(&[Int64, Utf8, FixedSizeBinary(5)], RLE_DICTIONARY))),
        ("rle", &Pages(|| each(&[Boolean], RLE))),
        (
            "delta",
            &Pages(|| {
                let (numbers, prefixed) = (
                    each(&[Int32, Int64], DELTA_BINARY_PACKED),
                    each(&[Utf8, Decimal128(30, 2)], DELTA_BYTE_ARRAY),
                );
                [numbers, prefixed, each(&[Utf8], DELTA_LENGTH_BYTE_ARRAY)].concat()
            }),
        ),
        ("split", &Pages(|| each(&[Float32, Int64, FixedSizeBinary(5)], BYTE_STREAM_SPLIT))),
        ("alp", &Pages(|| each(&[Float32, Float64], ALP))),
        (
            "levels",
            &Pages(|| {
                each(
                    &[
                        list(Boolean),
                        list(list(Int32)),
                        record([("a", list(record([("b", Utf8)])))]),
                    ],
                    PLAIN,
                )
            }),
        ),
    ]
};

struct Pages(Layouts);

/// A valid column for a choice, as a schema and its pages.
struct Sample {
    column: String,
    dictionary: Option<Page>,
    encoding: Encoding,
    input: Vec<u8>,
}

impl Pages {
    fn sample(&self, choice: u8, rows: u16, seed: u64) -> Sample {
        let layouts = self.0();
        let ((data_type, encoding), is_nullable) =
            (&layouts[usize::from(choice / 2) % layouts.len()], choice % 2 == 1);
        let table = table(
            vec![nested_column(data_type, rows.into(), is_nullable, &mut Rng::with_seed(seed))],
            is_nullable,
        );
        let properties = match encoding {
            RLE_DICTIONARY => WriterProperties::builder(),
            _ => WriterProperties::builder().set_dictionary_enabled(false).set_encoding(*encoding),
        };
        let mut column = Vec::new();
        print_schema(
            &mut column,
            ArrowSchemaConverter::new().convert(&table.schema()).unwrap().get_column_root(0),
        );
        let column = String::from_utf8(column).unwrap().trim_end().trim_end_matches(';').into();
        let mut sample =
            Sample { column, dictionary: None, encoding: *encoding, input: vec![choice] };
        let reader = SerializedFileReader::try_from(&*write(&table, properties)).unwrap();
        for page in
            reader.get_row_group(0).unwrap().get_column_page_reader(0).unwrap().map(Result::unwrap)
        {
            if page.is_dictionary_page() {
                sample.dictionary =
                    Some(Page::dictionary(page.num_values() as usize, page.buffer()))
            } else {
                sample.input.extend(
                    [
                        &(page.num_values() as u16).to_le_bytes()[..],
                        &rows.to_le_bytes(),
                        page.buffer(),
                    ]
                    .concat(),
                )
            }
        }
        sample
    }
}

impl Target for Pages {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let choices = 0..2 * self.0().len() as u8;
        choices
            .flat_map(|choice| {
                [(9, 0), (200, 0), (1100, 1)]
                    .map(|(rows, seed)| self.sample(choice, rows, seed).input)
            })
            .collect()
    }

    fn check(&self, input: &[u8]) {
        let Some((file, batch_rows)) = self.file(input) else { return };
        assert_survives(engine().read([&file]).unit_rows(batch_rows));
    }

    fn files(&self) -> Vec<Vec<u8>> {
        let file = |seed: &Vec<u8>| std::fs::read(self.file(seed)?.0).ok();
        self.seeds().iter().filter_map(file).collect()
    }
}

impl Pages {
    /// The file for an input, and the rows of a batch.
    fn file(&self, input: &[u8]) -> Option<(TempPath, usize)> {
        let [choice, a, b, c, d, body @ ..] = input else { return None };
        let [values, rows] =
            [[*a, *b], [*c, *d]].map(|count| usize::from(u16::from_le_bytes(count)) % 8192);
        let Sample { column, dictionary, encoding, .. } = self.sample(*choice, 200, 0);
        let page = Page::v1(values, encoding, body).starting_rows(if column.contains("LIST") {
            rows
        } else {
            values
        });
        let pages: Vec<_> = dictionary.into_iter().chain([page]).collect();
        let file = craft::file(&column, Compression::UNCOMPRESSED, &pages);
        Some((file, if *choice < 128 { 8192 } else { 1 + rows / 2 }))
    }
}
