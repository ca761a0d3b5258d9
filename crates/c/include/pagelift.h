/* Reads Parquet and Arrow IPC into Arrow buffers on the GPU. Link with -lpagelift_c.
 *
 * A function that returns an int gives 0, or an errno value with a message in
 * pagelift_last_error(). Strings are copied. Names and filters are UTF-8. An engine may be used
 * by many threads at once, and a scan by one at a time. */
#ifndef PAGELIFT_H
#define PAGELIFT_H

#include <stdint.h>

#include "pagelift_arrow.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct PageliftEngine PageliftEngine;
typedef struct PageliftScan PageliftScan;

/* Of this thread's last failed call. It is valid until the next one fails. */
const char* pagelift_last_error(void);

/* `device` is "auto", "cuda", "cuda:N" or "cpu". A budget of 0 means the default. */
int pagelift_engine_open(const char* device, uint64_t scratch_budget, PageliftEngine** out);
/* Its scans, streams and arrays stay valid. NULL is ignored. */
void pagelift_engine_close(PageliftEngine* engine);

/* Describes a read of files, folders, patterns or URLs, in this order. */
int pagelift_scan_new(const PageliftEngine* engine, const char* const* paths, uint64_t path_count,
                      PageliftScan** out);
/* Its streams stay valid. NULL is ignored. */
void pagelift_scan_free(PageliftScan* scan);

/* Reads only these columns, in this order. */
int pagelift_scan_columns(PageliftScan* scan, const char* const* names, uint64_t name_count);
/* Keeps the rows for which the text of a WHERE clause is true, and any earlier filter too. */
int pagelift_scan_filter(PageliftScan* scan, const char* sql);
/* Passes over `offset` rows, and stops after `limit`; UINT64_MAX means no limit. */
int pagelift_scan_rows(PageliftScan* scan, uint64_t offset, uint64_t limit);
int pagelift_scan_batch_rows(PageliftScan* scan, uint64_t rows);
/* The cudaStream_t on which you use the arrays, which must outlive them. A release then frees
 * memory in that stream's order. Otherwise it waits for all work on the card. */
int pagelift_scan_stream(PageliftScan* scan, void* stream);

/* Reads the footers. Each array of the stream is a struct of the columns, and is ready for any
 * CUDA stream. A scan may be opened again. */
int pagelift_scan_open(const PageliftScan* scan, struct ArrowDeviceArrayStream* out);

#ifdef __cplusplus
}
#endif
#endif
