//! What a kernel can find wrong with the bytes it is given.

macro_rules! faults {
    ($($name:ident = $message:literal,)*) => {
        /// Why a buffer or a page could not be decoded.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Fault {
            $(#[doc = $message] $name,)*
        }

        impl Fault {
            /// Kernels report 0 for success, and number the faults from 1.
            pub(crate) fn from_code(code: u32) -> Option<Self> {
                const ALL: &[Fault] = &[$(Fault::$name,)*];
                let index = code.checked_sub(1)? as usize;
                Some(ALL.get(index).copied().unwrap_or(Self::Corrupt))
            }
        }

        impl std::fmt::Display for Fault {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $message,)*
                })
            }
        }

        pub fn declarations() -> String {
            concat!("enum class Fault : u32 { None, ", $(stringify!($name), ", ",)* "};\n").into()
        }
    };
}

faults! {
    Corrupt = "the compressed data is corrupt",
    Truncated = "the compressed data ends too early",
    BadHeader = "the compressed data has an invalid header",
    BadOffset = "a match refers to bytes before the start of the output",
    BadCodeTable = "a Huffman or FSE table is invalid",
    BadBitstream = "an entropy-coded bitstream is invalid",
    NeedsDictionary = "the compressed data needs a preset dictionary",
    SizeMismatch = "the decompressed size differs from the declared size",
    OutputTooSmall = "the decompressed data is larger than its buffer",
    BadPageHeader = "the page header is invalid",
    PageOutOfBounds = "the page lies outside the file's data",
    RowCountMismatch = "the pages do not hold the row group's number of rows",
    MissingDictionary = "the page is dictionary-encoded, but no dictionary comes before it",
    BadEncoding = "the encoding does not apply to the column's type",
    BadLevels = "the repetition or definition levels are invalid",
    BadRun = "the run-length encoded values are invalid",
    MissingValues = "the page holds fewer values than its header declares",
    BadDelta = "the delta-encoded values are invalid",
    BadAlp = "the ALP-encoded values are invalid",
    BadLength = "a value has an invalid length",
    BadDictionaryIndex = "a dictionary index is out of range",
    InvalidUtf8 = "a string is not valid UTF-8",
    TimestampOutOfRange = "an INT96 timestamp is beyond the range of nanoseconds; choose a coarser unit with `--int96-unit` or `ReadBuilder::int96_unit`",
    ChecksumMismatch = "the decompressed data does not match its checksum",
    PageChecksumMismatch = "the page does not match its CRC-32; `--checksums off` or `Checksums::Off` reads it anyway",
    NotAuthentic = "the page cannot be decrypted: its key is wrong, or it is damaged",
    BadNesting = "the columns of a nested field disagree, or do not fit its type",
    BadArray = "an array's offsets, views, keys or null count are invalid",
}

impl std::error::Error for Fault {}
