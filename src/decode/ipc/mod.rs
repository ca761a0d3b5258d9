//! From a message of an Arrow IPC file to its arrays.

mod decoder;
mod validate;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::read_record_batch;

pub use self::decoder::MessageDecoder;
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBatch};
use crate::error::{Error, Location, Result, catch_panic};
use crate::io::Fetched;
use crate::scan::ipc::{ArrayPlan, Dictionary, IpcFile, Message};

/// Some columns of a record batch, or the values of a dictionary batch.
#[derive(Debug)]
pub struct MessagePlan {
    pub file: Arc<IpcFile>,
    pub message: Arc<Message>,
    /// Of the result.
    pub schema: SchemaRef,
    pub columns: Vec<ArrayPlan>,
    /// The values of those that the columns use, by id.
    pub dictionaries: HashMap<i64, DeviceArray>,
    _hold: Fetched,
}

impl MessagePlan {
    /// A record batch, which takes the read's `schema`; or else a part of `dictionary`.
    pub fn new(
        file: &Arc<IpcFile>,
        message: &Arc<Message>,
        dictionary: Option<&Dictionary>,
        schema: &SchemaRef,
    ) -> Result<Self> {
        let (stored, chosen) = file.fields_of(dictionary);
        let (columns, _hold) =
            ArrayPlan::of_columns(&file.source.open()?, message, stored, chosen)?;
        Ok(Self {
            file: file.clone(),
            message: message.clone(),
            schema: dictionary.map_or(schema, |_| stored).clone(),
            columns,
            _hold,
            dictionaries: HashMap::new(),
        })
    }

    pub fn location(&self, column: usize) -> Box<Location> {
        let (file, column) =
            (self.file.source.path().to_owned(), self.schema.field(column).name().clone());
        Box::new(Location { file, row_group: self.message.number, column, page: None })
    }

    fn damaged(&self, column: usize, fault: Fault) -> Error {
        Error::Damaged { location: self.location(column), fault }
    }

    /// The CPU reader, which is arrow's.
    pub fn read_on_host(&self, dictionary: Option<&Dictionary>) -> Result<DeviceBatch> {
        let (stored, chosen) = self.file.fields_of(dictionary);
        let (source, body) = (&self.file.source, &self.message.body);
        let mut bytes = MutableBuffer::from_len_zeroed((body.end - body.start) as usize);
        let open = source.open()?;
        open.read_at(body.start, &mut bytes).and_then(|()| open.check_unchanged())?;
        let dictionaries =
            self.dictionaries.iter().map(|(id, values)| Ok((*id, values.to_host()?)));
        let dictionaries: HashMap<i64, ArrayRef> = dictionaries.collect::<Result<_>>()?;
        let (batch, version) = (
            self.message.record_batch().expect("it has been planned"),
            self.message.metadata().version(),
        );
        let read = || {
            read_record_batch(
                &bytes.into(),
                batch,
                stored.clone(),
                &dictionaries,
                Some(chosen),
                &version,
            )
        };
        let batch = catch_panic(read).and_then(|batch| batch.map_err(|error| error.to_string()));
        let batch = batch.map_err(|reason| self.message.invalid(source, reason))?;
        let columns = batch
            .columns()
            .iter()
            .map(|column| DeviceArray::from_host(&column.to_data()))
            .collect();
        Ok(DeviceBatch { schema: self.schema.clone(), columns, num_rows: batch.num_rows() })
    }
}
