//! Sizes, constants, bounds and deleted rows; and which files a read opens when.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use pagelift::{ByteSource, Filter, Input, Partitioning};

use super::support::{assert_refused, cast, encode, file, numbers, read, rows, schema};
use crate::support::files::{named, save};
use crate::support::server::{Answer, Server};
use crate::support::{engine, engines};

fn counting(values: Range<i64>) -> Vec<u8> {
    encode(&named([("x", numbers(&Vec::from_iter(values), "Int32"))]))
}

/// Counts the files that have been read from. One with a gate waits until that is set.
#[derive(Debug)]
struct Watched {
    bytes: Bytes,
    is_open: OnceLock<usize>,
    opened: Arc<AtomicUsize>,
    gate: Option<Arc<OnceLock<()>>>,
}

impl ByteSource for Watched {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.gate.as_deref().map(OnceLock::wait);
        self.is_open.get_or_init(|| self.opened.fetch_add(1, Ordering::Relaxed));
        Ok(ranges
            .iter()
            .map(|range| self.bytes.slice(range.start as usize..range.end as usize))
            .collect())
    }
}

/// Each has one row, with its number. The last waits for the gate.
fn watched(count: i64, gate: &Arc<OnceLock<()>>) -> (Vec<Input>, Arc<AtomicUsize>) {
    let opened = Arc::new(AtomicUsize::new(0));
    let input = |number: i64| {
        let (bytes, gate) =
            (counting(number..number + 1).into(), (number == count - 1).then(|| gate.clone()));
        let source = Watched { bytes, is_open: OnceLock::new(), opened: opened.clone(), gate };
        Input::source(number.to_string(), Arc::new(source))
    };
    ((0..count).map(input).collect(), opened)
}

#[test]
fn with_a_schema_the_first_batch_does_not_wait_for_all_footers() {
    for engine in engines() {
        let gate = Arc::new(OnceLock::new());
        let (mut inputs, opened) = watched(150, &gate);
        let read =
            |inputs: &[Input]| engine.read(inputs.to_vec()).read_schema(schema(&[("x", "Int64")]));
        assert_eq!(read(&inputs).schema().unwrap().fields().len(), 1);
        assert_eq!(opened.load(Ordering::Relaxed), 0);
        assert_eq!(rows(read(&inputs).offset(15).limit(3)), ["15", "16", "17"]);
        assert!(opened.load(Ordering::Relaxed) < 149);

        let mut reader = read(&inputs).build().unwrap();
        let first = reader.next().unwrap().unwrap().num_rows();
        gate.set(()).unwrap();
        assert_eq!((reader.total_rows(), reader.paths().count()), (150, 150));
        assert_eq!(first + reader.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 150);
        let paged = read(&inputs).filter(Filter::column("x").ge(10)).offset(5).limit(120);
        assert_eq!(rows(paged), Vec::from_iter((15..135).map(|x| x.to_string())));

        inputs[140] = Input::bytes("damaged", "PAR1");
        let results: Vec<_> = read(&inputs).build().unwrap().collect();
        assert!(
            results[0].is_ok()
                && results.last().unwrap().as_ref().unwrap_err().to_string().contains("damaged")
        );
    }
}

#[test]
fn constants_and_bounds_keep_files_closed() {
    let (inputs, opened) = watched(40, &Arc::new(OnceLock::from(())));
    let inputs = inputs.into_iter().zip(0..).map(|(input, number)| {
        let own = Int32Array::new_scalar(number);
        input.constant("part", StringArray::new_scalar(format!("p{}", number / 10))).bounds(
            "x",
            own.clone(),
            own,
        )
    });
    let read = engine()
        .read(inputs)
        .read_schema(schema(&[("x", "Int64"), ("part", "Utf8")]))
        .file_name("file");
    let filtered = |text: &str| read.clone().filter(text.parse().unwrap());
    assert_eq!(
        rows(filtered("part LIKE '%2' AND x > 27 OR file = '3'")),
        ["3 p0 3", "28 p2 28", "29 p2 29"]
    );
    assert_eq!(rows(filtered("x > 100")), [""; 0]);
    assert_eq!(opened.load(Ordering::Relaxed), 3);
    assert_eq!(rows(filtered("x IS NULL")), [""; 0]);
    assert_eq!(opened.load(Ordering::Relaxed), 40);
}

#[test]
fn a_constant_stands_for_what_the_file_stores() {
    let plain = file("a", [("x", numbers(&[1, 2], "Int32"))]);
    let given = plain
        .clone()
        .constant("x", Float64Array::new_scalar(0.5))
        .constant("y", BooleanArray::new_scalar(true));
    for engine in engines() {
        let read = engine.read([plain.clone(), given.clone(), plain.clone()]);
        assert_eq!(
            rows(read.clone().offset(1).limit(4)),
            ["2.0 null", "0.5 true", "0.5 true", "1.0 null"]
        );
        assert_refused(
            read.read_schema(schema(&[("x", "Int64")])),
            &["a constant", "0.5", "Int64"],
        );
        let two = plain.clone().constant("y", Int32Array::from(vec![1, 2]));
        assert_refused(engine.read([two]), &["2 values in place of one"]);
    }
}

#[test]
fn partition_keys_and_constants_become_dictionaries() {
    let folder = tempfile::tempdir().unwrap();
    let inputs = [("30", Some(0.5)), ("7", None), ("__HIVE_DEFAULT_PARTITION__", Some(2.0))];
    let inputs = inputs.map(|(label, weight)| {
        let path = folder.path().join(format!("label={label}/a.parquet"));
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        std::fs::write(&path, counting(0..2)).unwrap();
        Input::from(path).constant("weight", Float64Array::from(vec![weight]))
    });
    for engine in engines() {
        let plain = engine
            .read(inputs.clone())
            .partitioning(Partitioning::Hive)
            .columns(["label", "weight"]);
        let keyed = plain.clone().dictionaries(["label", "weight"]);
        let (values, keys) = (read(plain), read(keyed.clone()));
        for (values, keys) in values.columns().iter().zip(keys.columns()) {
            assert_eq!(keys.as_dictionary::<Int32Type>().values().data_type(), values.data_type());
            assert_eq!(&cast(keys, values.data_type()), values);
        }
        let filtered = keyed.filter("x = 1 AND (label < 10 OR weight > 1)".parse().unwrap());
        assert_eq!(rows(filtered), ["7 null", "null 2.0"]);
    }
}

#[test]
fn deleted_rows_are_counted_and_split() {
    let path = save(&counting(0..6));
    let input = Input::file(&path).deleted_rows([4, 0]).deleted_rows([4, 1]);
    let inputs = [
        input.clone().constant("n", Int8Array::new_scalar(1)),
        Input::file(&path).deleted_rows(0..6),
        Input::file(&path),
    ];
    for engine in engines() {
        let read = engine.read(inputs.clone());
        assert_eq!(read.clone().build().unwrap().total_rows(), 9);
        assert_eq!(rows(read.clone().offset(2).limit(3)), ["5 1", "0 null", "1 null"]);
        let splits = read.clone().file_name("f").splits(2).unwrap();
        assert_eq!(Vec::from_iter(splits.iter().map(|split| split.total_rows())), [3, 6]);
        let split = serde_json::from_str(&serde_json::to_string(&splits[0]).unwrap()).unwrap();
        assert_eq!(
            rows(engine.read_split(&split)),
            [2, 3, 5].map(|x| format!("{x} 1 {}", path.display()))
        );
        assert!(read.limit(1).splits(2).is_err());
        assert_refused(engine.read([input.clone().deleted_rows([6])]), &["row 6 is deleted"]);
    }
}

#[test]
fn a_known_size_saves_a_request_and_is_checked() {
    let bytes = counting(0..20_000);
    let (size, server) = (bytes.len() as u64, Server::start(bytes.clone(), |_| Answer::File("1")));
    let input = Input::file(format!("http://{}/a", server.address));
    let requests = |input: Input| {
        engine().read([input]).schema().unwrap();
        server.requests.lock().unwrap().drain(..).count()
    };
    assert_eq!((requests(input.clone()), requests(input.clone().size(size))), (2, 1));
    assert_refused(engine().read([input.size(size - 1)]), &["changed"]);
    let path = save(&bytes);
    assert_refused(engine().read([Input::file(&path).size(5)]), &["and not 5"]);
}

/// Later releases must read this too.
#[test]
fn a_split_of_format_3() {
    let copy = save(&std::fs::read(crate::program::SAMPLE).unwrap());
    let file = std::fs::File::options().write(true).open(&copy).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000))
        .unwrap();
    let json = include_str!("split_3.json").replace("PATH", copy.to_str().unwrap());
    assert_eq!(
        rows(engine().read_split(&serde_json::from_str(&json).unwrap())),
        [
            "1.0 REG AIR 2024-01-05 7 2 lineitem.parquet",
            "1.0 MAIL 2024-01-05 7 5 lineitem.parquet",
            "2.0 RAIL 2024-01-05 7 6 lineitem.parquet"
        ]
    );
}
