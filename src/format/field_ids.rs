//! The ids of the fields of parquet.thrift, with a module for each struct.
//!
//! A pair of bounds has the least first, and a pair that places bytes has their offset first.
#![allow(missing_docs, reason = "the names are those of parquet.thrift")]

macro_rules! structs {
    ($($name:ident { $($field:ident = $id:literal),* $(; $($pair:ident = $ids:expr),*)? })*) => {
        $(pub mod $name {
            $(pub const $field: i16 = $id;)*
            $($(pub const $pair: [i16; 2] = $ids;)*)?
        })*
    };
}

structs! {
    file_meta_data {
        SCHEMA = 2, NUM_ROWS = 3, ROW_GROUPS = 4, KEY_VALUE_METADATA = 5,
        CREATED_BY = 6, COLUMN_ORDERS = 7
    }
    schema_element {
        TYPE = 1, REPETITION_TYPE = 3, NAME = 4, NUM_CHILDREN = 5,
        CONVERTED_TYPE = 6, SCALE = 7, PRECISION = 8, LOGICAL_TYPE = 10
    }
    logical_type { DECIMAL = 5, UNKNOWN = 11 }
    column_order { TYPE_ORDER = 1 }
    row_group {
        COLUMNS = 1, TOTAL_BYTE_SIZE = 2, NUM_ROWS = 3, SORTING_COLUMNS = 4, FILE_OFFSET = 5,
        TOTAL_COMPRESSED_SIZE = 6
    }
    sorting_column { COLUMN_IDX = 1, DESCENDING = 2, NULLS_FIRST = 3 }
    column_chunk { FILE_OFFSET = 2, META_DATA = 3; OFFSET_INDEX = [4, 5], COLUMN_INDEX = [6, 7] }
    column_meta_data {
        TYPE = 1, ENCODINGS = 2, PATH_IN_SCHEMA = 3, CODEC = 4, NUM_VALUES = 5,
        TOTAL_UNCOMPRESSED_SIZE = 6, TOTAL_COMPRESSED_SIZE = 7, DATA_PAGE_OFFSET = 9,
        DICTIONARY_PAGE_OFFSET = 11, STATISTICS = 12, ENCODING_STATS = 13;
        BLOOM_FILTER = [14, 15]
    }
    page_encoding_stats { PAGE_TYPE = 1, ENCODING = 2, COUNT = 3 }
    statistics {
        NULL_COUNT = 3, NAN_COUNT = 9;
        OLD_BOUNDS = [2, 1], BOUNDS = [6, 5], ARE_EXACT = [8, 7]
    }
    column_index { NULL_PAGES = 1, BOUNDARY_ORDER = 4, NULL_COUNTS = 5; BOUNDS = [2, 3] }
    offset_index { PAGE_LOCATIONS = 1 }
    page_location { OFFSET = 1, COMPRESSED_PAGE_SIZE = 2, FIRST_ROW_INDEX = 3 }
    page_header {
        TYPE = 1, UNCOMPRESSED_PAGE_SIZE = 2, COMPRESSED_PAGE_SIZE = 3, CRC = 4,
        DATA_PAGE_HEADER = 5, DICTIONARY_PAGE_HEADER = 7
    }
    // `DictionaryPageHeader` has the first two as well.
    data_page_header { NUM_VALUES = 1, ENCODING = 2; LEVEL_ENCODINGS = [3, 4] }
}
