/* Adds up an Int64 column: sum DEVICE PATH COLUMN [FILTER]
 *
 * Build it with -DWITH_CUDA and -lcudart to read from a card. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pagelift.h"
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(int code) {
  if (code != 0) fail(pagelift_last_error());
}

/* An engine would launch a kernel on the buffer instead. */
static void* copy_to_host(const void* buffer, size_t bytes, ArrowDeviceType device) {
  void* copy = malloc(bytes);
  if (!copy) fail("out of memory");
  if (device == ARROW_DEVICE_CPU) return memcpy(copy, buffer, bytes);
#ifdef WITH_CUDA
  if (cudaMemcpy(copy, buffer, bytes, cudaMemcpyDeviceToHost) == cudaSuccess) return copy;
#endif
  fail("cannot copy from the card");
  return NULL;
}

static uint64_t sum_column(const struct ArrowArray* column, ArrowDeviceType device) {
  const size_t rows = (size_t)column->length;
  uint64_t* values = (uint64_t*)copy_to_host(column->buffers[1], rows * sizeof(uint64_t), device);
  uint8_t* validity = column->null_count
                          ? (uint8_t*)copy_to_host(column->buffers[0], (rows + 7) / 8, device)
                          : NULL;
  uint64_t sum = 0;
  for (size_t row = 0; row < rows; row++)
    if (!validity || (validity[row / 8] >> row % 8 & 1)) sum += values[row];
  free(values);
  free(validity);
  return sum;
}

int main(int argc, const char* argv[]) {
  if (argc < 4 || argc > 5) fail("usage: sum DEVICE PATH COLUMN [FILTER]");
  PageliftEngine* engine;
  PageliftScan* scan;
  struct ArrowDeviceArrayStream stream;
  check(pagelift_engine_open(argv[1], 0, &engine));
  check(pagelift_scan_new(engine, &argv[2], 1, &scan));
  check(pagelift_scan_columns(scan, &argv[3], 1));
  if (argc == 5) check(pagelift_scan_filter(scan, argv[4]));
  check(pagelift_scan_open(scan, &stream));
  pagelift_scan_free(scan);

  struct ArrowSchema schema;
  if (stream.get_schema(&stream, &schema) != 0) fail(stream.get_last_error(&stream));
  if (strcmp(schema.children[0]->format, "l") != 0) fail("the column is not Int64");
  schema.release(&schema);

  int64_t rows = 0;
  uint64_t sum = 0;
  for (;;) {
    struct ArrowDeviceArray batch;
    if (stream.get_next(&stream, &batch) != 0) fail(stream.get_last_error(&stream));
    if (!batch.array.release) break;
    rows += batch.array.length;
    sum += sum_column(batch.array.children[0], batch.device_type);
    batch.array.release(&batch.array);
  }
  stream.release(&stream);
  pagelift_engine_close(engine);
  printf("%" PRId64 " rows, sum %" PRId64 "\n", rows, (int64_t)sum);
  return 0;
}
