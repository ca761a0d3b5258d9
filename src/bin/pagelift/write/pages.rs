//! Gives the pages of a column chunk their compression and their headers, which may have a CRC.

use pagelift::internal::{Categories, compress_page};
use pagelift::parquet::basic::Compression;
use pagelift::parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use pagelift::parquet::errors::ParquetError;
use pagelift::write::page_header;

/// Takes uncompressed V1 pages from the `parquet` crate.
pub struct ChunkWriter<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub compression: Compression,
    pub has_crcs: bool,
    pub categories: Option<Categories>,
}

impl PageWriter for ChunkWriter<'_> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec, ParquetError> {
        let page = page.compressed_page();
        let lost = || ParquetError::General("a value is not among its column's categories".into());
        let restated = self.categories.as_mut().map(|own| own.restate(page).ok_or_else(lost));
        let restated = restated.transpose()?;
        let (body, values): (&[u8], _) = restated
            .as_ref()
            .map_or((page.buffer(), page.num_values()), |(body, count)| (body, *count));
        let stored = compress_page(body, self.compression)?;
        // The header counts both sizes in 31 bits.
        i32::try_from(body.len().max(stored.len()))?;
        let encoding = page.is_data_page().then(|| page.encoding());
        let header = page_header(encoding, values, body.len() as u32, &stored, self.has_crcs);
        let offset = self.bytes.len() as u64;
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
