/* Reads Parquet and Arrow IPC into Arrow buffers on the GPU. Link with -lpagelift_c, or use
 * `pkg-config --cflags --libs pagelift`.
 *
 * A function that returns an int gives 0, or an errno value with a message in
 * pagelift_last_error(). One that fails to set an option leaves its object as it was. Strings and
 * arrays are copied. Names and filters are UTF-8.
 *
 * Each object keeps alive what it needs of the others, so they may be freed in any order. Freeing
 * NULL does nothing. An engine, a value, a footer cache and a cancellation may be used by many
 * threads at once, and the others by one at a time. Your callbacks must not throw. */
#ifndef PAGELIFT_H
#define PAGELIFT_H

#include <stdint.h>

#include "pagelift_arrow.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct PageliftEngine PageliftEngine;
typedef struct PageliftFooterCache PageliftFooterCache;
typedef struct PageliftCancellation PageliftCancellation;
typedef struct PageliftValue PageliftValue;
typedef struct PageliftInput PageliftInput;
typedef struct PageliftScan PageliftScan;
typedef struct PageliftReader PageliftReader;
typedef struct PageliftDecompression PageliftDecompression;

/* Of this thread's last failed call. It is valid until the next one fails. */
const char* pagelift_last_error(void);

/* ---- Engines ---- */

/* Your own device memory. Its functions are called from several threads at once, with the card's
 * primary context current. `stream` is a cudaStream_t. The CPU device does not use it. */
typedef struct PageliftAllocator {
  void* context;
  /* Gives memory at a multiple of 64, for use in the stream's order. NULL fails the read with
   * ENOMEM. It must not wait for a read. */
  void* (*allocate)(void* context, uint64_t bytes, void* stream);
  /* The memory is free once the work that is now queued on the stream has finished. */
  void (*deallocate)(void* context, void* memory, uint64_t bytes, void* stream);
  /* Unless it is NULL, it is called once, on any thread, after the last use of the others. That is
   * at once if the device cannot be opened. */
  void (*release)(void* context);
} PageliftAllocator;

/* A member that is 0 or NULL has its default. */
typedef struct PageliftEngineOptions {
  /* "auto", which is the default, "cuda", "cuda:N" or "cpu". */
  const char* device;
  /* The bytes of device memory that all reads together may use apart from their output. */
  uint64_t scratch_budget;
  /* The bytes of released arrays that are kept for later ones, unless there is an allocator. */
  uint64_t cache_limit;
  /* The bytes of sources and URLs that each read holds in host memory. */
  uint64_t fetch_limit;
  /* The host threads that read files. */
  uint64_t threads;
  const PageliftAllocator* allocator;
} PageliftEngineOptions;

/* `device` is "auto", "cuda", "cuda:N" or "cpu". A budget of 0 means the default. */
int pagelift_engine_open(const char* device, uint64_t scratch_budget, PageliftEngine** out);
/* `options_bytes` is `sizeof *options`, by which later versions can add members. */
int pagelift_engine_open_with(const PageliftEngineOptions* options, uint64_t options_bytes,
                              PageliftEngine** out);
/* Gives the CUDA ordinal of the engine's card, or -1 if its memory is the host's. */
int pagelift_engine_card(const PageliftEngine* engine, int64_t* out);
void pagelift_engine_close(PageliftEngine* engine);

/* Keeps up to `max_bytes` of parsed footers for the scans that are given it. */
int pagelift_footer_cache_new(uint64_t max_bytes, PageliftFooterCache** out);
void pagelift_footer_cache_free(PageliftFooterCache* cache);

int pagelift_cancellation_new(PageliftCancellation** out);
/* Ends the reads of the scans that are given it with ECANCELED, also those that are opened later.
 */
void pagelift_cancellation_cancel(const PageliftCancellation* cancellation);
void pagelift_cancellation_free(PageliftCancellation* cancellation);

/* ---- Values ---- */

/* Text such as "2024-01-31", which is parsed as its column's type. NULL gives a null. */
int pagelift_value_from_text(const char* text, PageliftValue** out);
/* An array of one row in host memory, which is cast to its column's type. The array is moved, also
 * if the call fails. The schema stays yours. */
int pagelift_value_from_array(const struct ArrowSchema* schema, struct ArrowArray* array,
                              PageliftValue** out);
void pagelift_value_free(PageliftValue* value);

/* ---- Inputs ---- */

typedef struct PageliftRead {
  uint64_t offset, bytes;
  /* Host memory. */
  void* into;
} PageliftRead;

/* One file that your own I/O reads. */
typedef struct PageliftSource {
  void* context;
  /* The file's bytes. */
  uint64_t size;
  /* Any text that changes when the contents do. If it is NULL, the footer is never cached. */
  const char* version;
  /* Fills every request whole, at best concurrently, and then returns 0 or else an errno value. The
   * requests ascend and lie inside the file. It is called from several threads at once. */
  int (*read)(void* context, const PageliftRead* requests, uint64_t count);
  /* Unless it is NULL, it is called once, on any thread, after the last read. That may be after the
   * reader is closed, and is at once if the input cannot be made. */
  void (*release)(void* context);
} PageliftSource;

/* A file, folder, pattern or URL. The options of an input hold for each of its files. */
int pagelift_input_from_path(const char* path, PageliftInput** out);
/* Errors call it `name`, and a footer cache knows it by its name, size and version. */
int pagelift_input_from_source(const char* name, const PageliftSource* source, PageliftInput** out);
void pagelift_input_free(PageliftInput* input);

/* Says that the path is one file of this size, so that a store is not asked for it. */
int pagelift_input_size(PageliftInput* input, uint64_t bytes);
/* Reads only these row groups, in this order. */
int pagelift_input_row_groups(PageliftInput* input, const uint64_t* indices, uint64_t count);
/* Reads only the row groups that start at `start` or later, and before `end`. Ranges that cover a
 * file once therefore cover its rows once. */
int pagelift_input_byte_range(PageliftInput* input, uint64_t start, uint64_t end);
/* Gives a column one value in all rows, whatever the file stores under that name. */
int pagelift_input_constant(PageliftInput* input, const char* column, const PageliftValue* value);
/* Promises that a column has no value outside these. With a read schema, a file that they rule out
 * for the filter is not opened. */
int pagelift_input_bounds(PageliftInput* input, const char* column, const PageliftValue* least,
                          const PageliftValue* greatest);
/* Leaves out these rows too, by their numbers in the whole file, in any order. */
int pagelift_input_deleted_rows(PageliftInput* input, const uint64_t* rows, uint64_t count);
/* The same, from a Roaring bitmap in the portable 64-bit format. */
int pagelift_input_deletion_vector(PageliftInput* input, const void* bitmap, uint64_t bytes);

/* ---- Scans ---- */

typedef enum PageliftMatchColumns {
  PAGELIFT_MATCH_NAME,
  PAGELIFT_MATCH_CASE_INSENSITIVE,
  /* By the id in a field's "PARQUET:field_id" metadata. */
  PAGELIFT_MATCH_FIELD_ID
} PageliftMatchColumns;

typedef enum PageliftStrings {
  PAGELIFT_STRINGS_OFFSETS,
  PAGELIFT_STRINGS_LARGE_OFFSETS,
  PAGELIFT_STRINGS_VIEWS
} PageliftStrings;

typedef enum PageliftTimeUnit {
  PAGELIFT_SECONDS,
  PAGELIFT_MILLISECONDS,
  PAGELIFT_MICROSECONDS,
  PAGELIFT_NANOSECONDS
} PageliftTimeUnit;

typedef enum PageliftChecksums {
  PAGELIFT_CHECKSUMS_OFF,
  /* Those of Parquet pages, gzip and zlib. */
  PAGELIFT_CHECKSUMS_STANDARD,
  /* Also those of zstd and LZ4 frames. A scan has this by default. */
  PAGELIFT_CHECKSUMS_ALL
} PageliftChecksums;

/* Describes a read of files, folders, patterns or URLs, in this order. */
int pagelift_scan_new(const PageliftEngine* engine, const char* const* paths, uint64_t path_count,
                      PageliftScan** out);
/* The same for inputs, as they are now. */
int pagelift_scan_from_inputs(const PageliftEngine* engine, PageliftInput* const* inputs,
                              uint64_t input_count, PageliftScan** out);
void pagelift_scan_free(PageliftScan* scan);

/* Reads only these columns, in this order. "a.b" picks a field inside one. */
int pagelift_scan_columns(PageliftScan* scan, const char* const* names, uint64_t name_count);
/* Keeps the rows for which the text of a WHERE clause is true, and any earlier filter too. */
int pagelift_scan_filter(PageliftScan* scan, const char* sql);
/* With 0, statistics, page indexes and bloom filters are not trusted, and every row is tested. */
int pagelift_scan_pruning(PageliftScan* scan, int is_on);
/* Passes over `offset` rows, and stops after `limit`; UINT64_MAX means no limit. */
int pagelift_scan_rows(PageliftScan* scan, uint64_t offset, uint64_t limit);
/* Adds an Int64 column with each row's number in its file. */
int pagelift_scan_row_index(PageliftScan* scan, const char* name);
/* Adds a last column, a dictionary array, with the name of each row's file. */
int pagelift_scan_file_name(PageliftScan* scan, const char* name);

/* Reads every file as this schema, a struct of all columns that the scan can name. Values are cast,
 * and a field that a file lacks is null. The schema stays yours. */
int pagelift_scan_read_schema(PageliftScan* scan, const struct ArrowSchema* schema,
                              PageliftMatchColumns match);
/* Gives a field of the read schema this value in the files that lack it. */
int pagelift_scan_default_value(PageliftScan* scan, const char* name, const PageliftValue* value);
/* Chooses the layout of all strings and binary values. */
int pagelift_scan_strings(PageliftScan* scan, PageliftStrings layout);
/* Gives these columns as dictionary arrays. */
int pagelift_scan_dictionaries(PageliftScan* scan, const char* const* names, uint64_t name_count);
/* Gives lists 64-bit offsets. */
int pagelift_scan_large_lists(PageliftScan* scan, int is_on);
/* Gives decimals of up to 9 digits in 32 bits, and of up to 18 in 64. */
int pagelift_scan_narrow_decimals(PageliftScan* scan, int is_on);
/* Chooses the unit of INT96 timestamps, which are otherwise nanoseconds. */
int pagelift_scan_int96_unit(PageliftScan* scan, PageliftTimeUnit unit);

/* Sets the most rows in a batch. */
int pagelift_scan_batch_rows(PageliftScan* scan, uint64_t rows);
int pagelift_scan_checksums(PageliftScan* scan, PageliftChecksums checksums);
/* The cudaStream_t on which you use the arrays, which must outlive them. A release then frees
 * memory in that stream's order. Otherwise it waits for all work on the card. */
int pagelift_scan_stream(PageliftScan* scan, void* stream);
int pagelift_scan_footer_cache(PageliftScan* scan, const PageliftFooterCache* cache);
int pagelift_scan_cancellation(PageliftScan* scan, const PageliftCancellation* cancellation);

/* Reads the footers. Each array of the stream is a struct of the columns, and is ready for any
 * CUDA stream. A scan may be opened again. */
int pagelift_scan_open(const PageliftScan* scan, struct ArrowDeviceArrayStream* out);

/* ---- Readers ---- */

/* What a reader has done so far, on batches that it has read ahead too. */
typedef struct PageliftMetrics {
  /* The pages that were read, and those of them that the CPU had to decompress or decode. */
  uint64_t pages, host_pages;
  /* Their size in the files, and after decompression. */
  uint64_t file_bytes, page_bytes;
  uint64_t peak_scratch_bytes;
  /* All that was asked of files and sources, footers and indexes included. */
  uint64_t bytes_read;
  /* What metadata showed cannot pass the filter. */
  uint64_t row_groups_pruned, rows_pruned;
  /* The time of each stage, summed over threads and streams that run side by side. */
  uint64_t open_nanos, plan_nanos, stage_nanos, decompress_nanos, decode_nanos, filter_nanos;
} PageliftMetrics;

/* Like pagelift_scan_open, but gives a reader, which has metrics, in place of a stream. */
int pagelift_reader_open(const PageliftScan* scan, PageliftReader** out);
int pagelift_reader_schema(const PageliftReader* reader, struct ArrowSchema* out);
/* At the end, `out->array.release` is NULL. Once the read has failed, every call does. */
int pagelift_reader_next(PageliftReader* reader, struct ArrowDeviceArray* out);
/* `out_bytes` is `sizeof *out`, by which later versions can add members. */
int pagelift_reader_metrics(const PageliftReader* reader, PageliftMetrics* out, uint64_t out_bytes);
/* Stops the read. Its arrays stay valid. */
void pagelift_reader_close(PageliftReader* reader);

/* ---- Batched decompression ---- */

/* Memory of the engine's device, at any alignment, of less than 2 GiB each. */
typedef struct PageliftBuffers {
  const void* input;
  uint64_t input_bytes;
  /* It may be larger than the data, and all of it may be overwritten. */
  void* output;
  uint64_t output_bytes;
} PageliftBuffers;

/* `codec` is "snappy", "lz4", "lz4-hadoop", "lz4-frame", "zstd", "gzip", "zlib" or "deflate". */
int pagelift_decompression_new(const PageliftEngine* engine, const char* codec,
                               PageliftChecksums checksums, const PageliftBuffers* buffers,
                               uint64_t count, PageliftDecompression** out);
/* Gives the least scratch that works, and the scratch that is fastest. Either may be NULL. */
int pagelift_decompression_scratch_bytes(const PageliftDecompression* decompression,
                                         uint64_t* least, uint64_t* best);
/* Queues the batch on a cudaStream_t; on the CPU device it runs at once. The stream, the buffers
 * and the scratch, which is device memory, are in use until the wait. No output or scratch overlaps
 * another buffer. */
int pagelift_decompression_launch(PageliftDecompression* decompression, void* scratch,
                                  uint64_t scratch_bytes, void* stream);
/* Waits for the launch. `sizes` is NULL, or host memory for each buffer's decompressed bytes. A
 * damaged buffer has -1 there and makes the result EINVAL, but does not affect the others. */
int pagelift_decompression_wait(PageliftDecompression* decompression, int64_t* sizes);
/* It neither waits for a launch nor stops it. */
void pagelift_decompression_free(PageliftDecompression* decompression);

#ifdef __cplusplus
}
#endif
#endif
