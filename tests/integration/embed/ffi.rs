//! The C Device interface, as a consumer that only knows the specification sees it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::sync::Arc;

use arrow::array::{Array, StructArray, make_array};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use fastrand::Rng;
use pagelift::ffi::{ArrowDeviceArray, ArrowDeviceArrayStream};
use pagelift::{DeviceArray, DeviceChoice, Input};

use super::{CountingAllocator, SAMPLE};
use crate::support::files::{column, flat_types, table, write};
use crate::support::nested::{any_type, nested_column};
use crate::support::{builder, engine, engines, on_card, seed};

#[repr(C)]
struct Imported {
    array: FFI_ArrowArray,
    device_id: i64,
    device_type: i32,
    sync_event: *mut c_void,
    reserved: [i64; 3],
}

#[repr(C)]
struct ImportedStream {
    device_type: i32,
    get_schema: extern "C" fn(&mut Self, *mut FFI_ArrowSchema) -> c_int,
    get_next: extern "C" fn(&mut Self, *mut Imported) -> c_int,
    get_last_error: extern "C" fn(&mut Self) -> *const c_char,
    release: Option<extern "C" fn(&mut Self)>,
    private_data: *mut c_void,
}

impl ImportedStream {
    fn of(reader: pagelift::Reader) -> Self {
        // SAFETY: both are the specification's structure.
        unsafe { transmute::<ArrowDeviceArrayStream, Self>(reader.into()) }
    }

    fn next(&mut self) -> Result<Imported, c_int> {
        let mut out = MaybeUninit::uninit();
        match (self.get_next)(self, out.as_mut_ptr()) {
            // SAFETY: it has been written.
            0 => Ok(unsafe { out.assume_init() }),
            code => Err(code),
        }
    }
}

fn import(array: ArrowDeviceArray) -> Imported {
    // SAFETY: both are the specification's structure.
    unsafe { transmute(array) }
}

fn assert_shares_buffers(exported: &FFI_ArrowArray, array: &DeviceArray) {
    assert_eq!((exported.len(), exported.null_count()), (array.len(), array.null_count()));
    for (place, buffer) in array.buffers().iter().enumerate() {
        assert_eq!(exported.buffer(place + 1).addr() as u64, buffer.span().address());
    }
    for (place, child) in array.children().iter().enumerate() {
        assert_shares_buffers(
            exported.dictionary().unwrap_or_else(|| exported.child(place)),
            child,
        );
    }
}

#[test]
fn every_type_is_exported_without_a_copy() {
    let mut rng = Rng::with_seed(seed());
    let mut columns: Vec<_> =
        flat_types().iter().map(|data_type| column(data_type, 100, true, &mut rng)).collect();
    columns.extend((0..20).map(|_| nested_column(&any_type(2, &mut rng), 100, true, &mut rng)));
    let file = write(&table(columns, true), Default::default());
    for engine in engines() {
        let batch = engine.read([&file]).read_all().unwrap().remove(0);
        let (exported, expected) = (import(engine.export_batch(&batch)), batch.to_host().unwrap());
        batch
            .columns()
            .iter()
            .enumerate()
            .for_each(|(place, column)| assert_shares_buffers(exported.array.child(place), column));
        assert_shares_buffers(
            &import(engine.export_array(&batch.columns()[3])).array,
            &batch.columns()[3],
        );
        drop(batch);
        let is_card = matches!(engine.device(), DeviceChoice::Cuda(_));
        assert_eq!(
            (exported.device_type, exported.device_id),
            if is_card { (2, 0) } else { (1, -1) }
        );
        assert!(exported.sync_event.is_null() && exported.reserved == [0; 3]);
        if !is_card {
            // SAFETY: the buffers are in host memory, and have this schema.
            let data = unsafe {
                from_ffi(exported.array, &expected.schema().as_ref().try_into().unwrap())
            }
            .unwrap();
            data.validate_full().unwrap();
            assert_eq!(make_array(data).to_data(), StructArray::from(expected).to_data());
        }
    }
}

#[test]
fn a_child_that_is_moved_out_outlives_its_parent_and_the_engine() {
    let allocator = CountingAllocator::new();
    let engine = builder().allocator(allocator.clone()).build().unwrap();
    let parent = import(engine.export_batch(&engine.read([SAMPLE]).read_all().unwrap()[0]));
    // SAFETY: the specification lets a consumer move a child, and then release the parent.
    let child =
        unsafe { FFI_ArrowArray::from_raw(std::ptr::from_ref(parent.array.child(0)).cast_mut()) };
    drop((parent, engine));
    assert!(Arc::strong_count(&allocator) > 1);
    drop(child);
    assert_eq!(Arc::strong_count(&allocator), 1);
}

#[test]
fn a_stream_gives_its_schema_its_batches_and_its_errors() {
    let mut stream = ImportedStream::of(engine().read([SAMPLE]).batch_rows(4000).build().unwrap());
    let mut schema = FFI_ArrowSchema::empty();
    assert_eq!(
        ((stream.get_schema)(&mut stream, &mut schema), stream.device_type),
        (0, 1 + i32::from(on_card()))
    );
    assert_eq!(schema.child(0).name(), Some("l_orderkey"));
    let batches = [(); 3].map(|()| stream.next().unwrap().array);
    stream.release.unwrap()(&mut stream);
    assert_eq!((batches[0].len(), batches[1].len(), batches[2].is_released()), (4000, 2005, true));
    assert!(stream.release.is_none());

    let mut bytes = std::fs::read(SAMPLE).unwrap();
    bytes[4..40].fill(0xff);
    let mut stream =
        ImportedStream::of(engine().read([Input::bytes("damaged", bytes)]).build().unwrap());
    assert_eq!([stream.next().err(), stream.next().err()], [Some(libc::EINVAL); 2]);
    // SAFETY: the message lives until the next call.
    let message = unsafe { CStr::from_ptr((stream.get_last_error)(&mut stream)) }
        .to_str()
        .unwrap()
        .to_owned();
    stream.release.unwrap()(&mut stream);
    assert!(message.starts_with("damaged: row group 0, column \"l_orderkey\""), "{message}");
}
