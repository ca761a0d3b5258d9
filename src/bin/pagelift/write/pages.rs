//! Gives the pages of a column chunk their compression and their headers, which may have a CRC.

use pagelift::internal::thrift_tree::{self, Fields, Value};
use pagelift::internal::{Categories, compress_page};
use pagelift::parquet::basic::{Compression, Encoding};
use pagelift::parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use pagelift::parquet::errors::ParquetError;

/// Takes uncompressed V1 pages from the `parquet` crate.
pub struct ChunkWriter<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub compression: Compression,
    pub has_crcs: bool,
    pub categories: Option<Categories>,
}

impl PageWriter for ChunkWriter<'_> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec, ParquetError> {
        // The ids of fields in parquet.thrift.
        const CRC: i16 = 4;
        const DATA_PAGE_HEADER: i16 = 5;
        const DICTIONARY_PAGE_HEADER: i16 = 7;

        let (page, mut values) = (page.compressed_page(), page.num_values());
        let renumbered = self.categories.as_mut().map(|categories| {
            if page.is_data_page() {
                return categories.renumber(page);
            }
            let (body, entries) = categories.dictionary(page)?;
            values = entries;
            Some(body)
        });
        let lost = || ParquetError::General("a value is not among its column's categories".into());
        let renumbered = renumbered.map(|body| body.ok_or_else(lost)).transpose()?;
        let body = renumbered.as_deref().unwrap_or(page.buffer());
        let stored = compress_page(body, self.compression)?;

        let size = |bytes: &[u8]| i32::try_from(bytes.len()).map(Value::I32);
        let mut header = Fields::from([
            (1, Value::I32(page.page_type() as i32)),
            (2, size(body)?),
            (3, size(&stored)?),
        ]);
        let mut details =
            Fields::from([(1, Value::I32(values as i32)), (2, Value::I32(page.encoding() as i32))]);
        if page.is_data_page() {
            details.extend([3, 4].map(|levels| (levels, Value::I32(Encoding::RLE as i32))));
        }
        header.insert(
            if page.is_data_page() { DATA_PAGE_HEADER } else { DICTIONARY_PAGE_HEADER },
            Value::Struct(details),
        );
        header.extend(
            self.has_crcs.then(|| (CRC, Value::I32(crc32fast::hash(&stored).cast_signed()))),
        );
        let (header, offset) = (thrift_tree::encode(&header), self.bytes.len() as u64);
        self.bytes.extend(&header);
        self.bytes.extend(&stored);
        Ok(PageWriteSpec {
            page_type: page.page_type(),
            uncompressed_size: header.len() + body.len(),
            compressed_size: header.len() + stored.len(),
            num_values: values,
            offset,
            bytes_written: (header.len() + stored.len()) as u64,
        })
    }

    fn close(&mut self) -> Result<(), ParquetError> {
        Ok(())
    }
}
