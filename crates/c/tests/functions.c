/* Checks the functions that the examples do not: functions DEVICE FILE
 *
 * example.rs writes the file. It has four row groups of 1,000 rows, with `id`, an Int32 that counts
 * the rows, `name`, a string, `price`, a decimal of 7 digits, and `tags`, a list. */
#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pagelift.h"

#define OK(call) assert(is_ok(call))
#define FAILS(call, code, words) assert((call) == (code) && strstr(pagelift_last_error(), words))

static PageliftEngine* engine;
static const char *device, *path;
static unsigned char contents[1 << 20];
static uint64_t file_bytes;

static int is_ok(int code) {
  if (code != 0) fprintf(stderr, "%s\n", pagelift_last_error());
  return code == 0;
}

typedef struct {
  atomic_int reads, releases, failure;
} Counts;

static int read_contents(void* context, const PageliftRead* requests, uint64_t count) {
  Counts* counts = context;
  counts->reads++;
  for (uint64_t i = 0; i < count; i++)
    memcpy(requests[i].into, contents + requests[i].offset, requests[i].bytes);
  return counts->failure;
}

static void count_release(void* context) { ((Counts*)context)->releases++; }
static void release_schema(struct ArrowSchema* schema) { schema->release = NULL; }
static void release_array(struct ArrowArray* array) { array->release = NULL; }

static struct ArrowSchema field(const char* format, const char* name) {
  return (struct ArrowSchema){
      .format = format, .name = name, .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
}

static PageliftInput* file_input(void) {
  PageliftInput* input;
  OK(pagelift_input_from_path(path, &input));
  return input;
}

static PageliftInput* source_input(Counts* counts, const char* version) {
  const PageliftSource source = {counts, file_bytes, version, read_contents, count_release};
  PageliftInput* input;
  OK(pagelift_input_from_source("mine", &source, &input));
  return input;
}

/* Frees the input. */
static PageliftScan* scan_of(PageliftInput* input) {
  PageliftScan* scan;
  OK(pagelift_scan_from_inputs(engine, &input, 1, &scan));
  pagelift_input_free(input);
  return scan;
}

/* Frees the scan. */
static PageliftReader* reader_of(PageliftScan* scan) {
  PageliftReader* reader;
  OK(pagelift_reader_open(scan, &reader));
  pagelift_scan_free(scan);
  return reader;
}

typedef struct {
  int64_t rows, first, sum;
  PageliftMetrics metrics;
} Totals;

/* Reads and frees a scan whose first column is an Int32 without nulls. */
static Totals totals_of(PageliftScan* scan) {
  PageliftReader* reader = reader_of(scan);
  Totals totals = {0};
  for (;;) {
    struct ArrowDeviceArray batch;
    OK(pagelift_reader_next(reader, &batch));
    if (!batch.array.release) break;
    const struct ArrowArray* column = batch.array.children[0];
    const int32_t* values = (const int32_t*)column->buffers[1] + column->offset;
    if (totals.rows == 0) totals.first = values[0];
    for (int64_t row = 0; row < column->length; row++) totals.sum += values[row];
    totals.rows += column->length;
    batch.array.release(&batch.array);
  }
  OK(pagelift_reader_metrics(reader, &totals.metrics, sizeof totals.metrics));
  pagelift_reader_close(reader);
  return totals;
}

static void row_groups_and_deleted_rows(void) {
  /* A bitmap of one bucket, with one array container, which holds 3,001 and 3,002. */
  const unsigned char bitmap[] =
      "\1\0\0\0\0\0\0\0\0\0\0\0\x3a\x30\0\0\1\0\0\0\0\0\1\0\x10\0\0\0\xb9\x0b\xba\x0b";
  PageliftInput* input = file_input();
  OK(pagelift_input_size(input, file_bytes));
  OK(pagelift_input_row_groups(input, (uint64_t[]){3, 1}, 2));
  OK(pagelift_input_deleted_rows(input, (uint64_t[]){3000}, 1));
  OK(pagelift_input_deletion_vector(input, bitmap, sizeof bitmap - 1));
  FAILS(pagelift_input_deletion_vector(input, bitmap, 20), EINVAL, "not a Roaring bitmap");
  FAILS(pagelift_input_byte_range(input, 100, 50), EINVAL, "not its length");
  const Totals totals = totals_of(scan_of(input));
  assert(totals.rows == 1997 && totals.first == 3003);
}

static void metrics_count_what_is_pruned(void) {
  for (int is_on = 0; is_on < 2; is_on++) {
    PageliftScan* scan = scan_of(file_input());
    OK(pagelift_scan_filter(scan, "id >= 3000"));
    OK(pagelift_scan_pruning(scan, is_on));
    OK(pagelift_scan_checksums(scan, PAGELIFT_CHECKSUMS_OFF));
    const Totals totals = totals_of(scan);
    assert(totals.rows == 1000 && totals.metrics.pages > 0);
    assert(totals.metrics.row_groups_pruned == 3u * is_on);
    assert(totals.metrics.rows_pruned == 3000u * is_on);
  }
}

static void type_choices(void) {
  PageliftScan* scan = scan_of(file_input());
  OK(pagelift_scan_strings(scan, PAGELIFT_STRINGS_VIEWS));
  OK(pagelift_scan_dictionaries(scan, (const char*[]){"id"}, 1));
  OK(pagelift_scan_narrow_decimals(scan, 1));
  OK(pagelift_scan_large_lists(scan, 1));
  OK(pagelift_scan_int96_unit(scan, PAGELIFT_MICROSECONDS));
  OK(pagelift_scan_row_index(scan, "row"));
  OK(pagelift_scan_file_name(scan, "file"));
  FAILS(pagelift_scan_strings(scan, (PageliftStrings)3), EINVAL, "3 is not a PageliftStrings");
  PageliftReader* reader = reader_of(scan);
  struct ArrowSchema schema;
  OK(pagelift_reader_schema(reader, &schema));
  const char* formats[] = {"i", "vu", "d:7,2,32", "+L", "l", "i"};
  assert(schema.n_children == 6 && schema.children[0]->dictionary);
  for (int i = 0; i < 6; i++) assert(strcmp(schema.children[i]->format, formats[i]) == 0);
  schema.release(&schema);
  pagelift_reader_close(reader);
}

/* Gives the scan of an input a read schema of `extra`, which the file lacks, and `id`. */
static PageliftScan* with_extra(PageliftInput* input) {
  struct ArrowSchema extra = field("i", "extra"), id = field("l", "id"), table = field("+s", "");
  table.n_children = 2, table.children = (struct ArrowSchema*[]){&extra, &id};
  PageliftScan* scan = scan_of(input);
  OK(pagelift_scan_read_schema(scan, &table, PAGELIFT_MATCH_NAME));
  table.release = NULL;
  FAILS(pagelift_scan_read_schema(scan, &table, PAGELIFT_MATCH_NAME), EINVAL, "released");
  return scan;
}

static void constants_defaults_and_bounds(void) {
  static const int16_t seven = 7;
  static const void* buffers[] = {NULL, &seven};
  struct ArrowSchema type = field("s", "");
  struct ArrowArray array = {
      .length = 1, .n_buffers = 2, .buffers = buffers, .release = release_array};
  PageliftValue *typed, *text;
  OK(pagelift_value_from_array(&type, &array, &typed));
  FAILS(pagelift_value_from_array(&type, &array, &text), EINVAL, "released");
  OK(pagelift_value_from_text("5000", &text));

  PageliftInput* input = file_input();
  OK(pagelift_input_constant(input, "extra", typed));
  assert(totals_of(with_extra(input)).sum == 7 * 4000);

  PageliftScan* scan = with_extra(file_input());
  OK(pagelift_scan_default_value(scan, "extra", text));
  assert(totals_of(scan).sum == 5000 * 4000);

  static Counts counts;
  input = source_input(&counts, NULL);
  OK(pagelift_input_bounds(input, "id", typed, text));
  scan = with_extra(input);
  OK(pagelift_scan_filter(scan, "id > 5000"));
  assert(totals_of(scan).rows == 0 && counts.reads == 0);
  pagelift_value_free(typed);
  pagelift_value_free(text);
}

static void a_footer_is_read_once_for_each_version(void) {
  PageliftFooterCache* cache;
  OK(pagelift_footer_cache_new(1 << 20, &cache));
  const char* versions[] = {"a", "a", "b"};
  static Counts counts[3];
  for (int i = 0; i < 3; i++) {
    PageliftScan* scan = scan_of(source_input(&counts[i], versions[i]));
    OK(pagelift_scan_footer_cache(scan, cache));
    pagelift_reader_close(reader_of(scan));
  }
  assert(counts[0].reads > 0 && counts[1].reads == 0 && counts[2].reads > 0);
  pagelift_footer_cache_free(cache);
}

static void a_source_is_released_once(void) {
  Counts counts = {0};
  PageliftScan* scan = scan_of(source_input(&counts, NULL));
  assert(counts.releases == 0);
  pagelift_scan_free(scan);
  assert(counts.releases == 1);
  const PageliftSource broken = {&counts, file_bytes, NULL, NULL, count_release};
  PageliftInput* input;
  FAILS(pagelift_input_from_source("mine", &broken, &input), EINVAL, "read is NULL");
  assert(counts.releases == 2);
}

static void a_failed_or_cancelled_read_stays_so(void) {
  static Counts counts;
  struct ArrowDeviceArray batch;
  PageliftReader* reader = reader_of(scan_of(source_input(&counts, NULL)));
  counts.failure = EACCES;
  for (int i = 0; i < 2; i++) FAILS(pagelift_reader_next(reader, &batch), EIO, "Permission denied");
  pagelift_reader_close(reader);

  PageliftCancellation* cancellation;
  OK(pagelift_cancellation_new(&cancellation));
  PageliftScan* scan = scan_of(file_input());
  OK(pagelift_scan_cancellation(scan, cancellation));
  reader = reader_of(scan);
  pagelift_cancellation_cancel(cancellation);
  pagelift_cancellation_free(cancellation);
  for (int i = 0; i < 2; i++) FAILS(pagelift_reader_next(reader, &batch), ECANCELED, "cancel");
  pagelift_reader_close(reader);
}

static void* refuse(void* context, uint64_t bytes, void* stream) {
  (void)context, (void)bytes, (void)stream;
  return NULL;
}

static void never_called(void* context, void* memory, uint64_t bytes, void* stream) {
  (void)context, (void)memory, (void)bytes, (void)stream;
  abort();
}

static void an_allocator_may_refuse(void) {
  static Counts counts;
  const PageliftAllocator allocator = {&counts, refuse, never_called, count_release};
  PageliftEngineOptions options = {.device = "abacus", .allocator = &allocator};
  PageliftEngine* own;
  FAILS(pagelift_engine_open_with(&options, sizeof options, &own), EINVAL, "unknown device");
  assert(counts.releases == 1);
  FAILS(pagelift_engine_open_with(&options, 8, &own), EINVAL, "sizeof");
  options.device = device;
  OK(pagelift_engine_open_with(&options, sizeof options, &own));
  PageliftScan* scan;
  OK(pagelift_scan_new(own, &path, 1, &scan));
  pagelift_engine_close(own);
  PageliftReader* reader = reader_of(scan);
  struct ArrowDeviceArray batch;
  FAILS(pagelift_reader_next(reader, &batch), ENOMEM, "out of device memory");
  pagelift_reader_close(reader);
}

/* Host memory is device memory only on the CPU device. */
static void decompression(void) {
  /* In Snappy, a length of 5 and a literal of 5 bytes. The second buffer is cut short. */
  const char input[] = "\5\x10hello";
  char outputs[2][8];
  const PageliftBuffers buffers[] = {{input, 7, outputs[0], 8}, {input, 6, outputs[1], 8}};
  PageliftDecompression* batch;
  FAILS(pagelift_decompression_new(engine, "rar", PAGELIFT_CHECKSUMS_ALL, buffers, 2, &batch),
        EINVAL, "unknown codec");
  OK(pagelift_decompression_new(engine, "snappy", PAGELIFT_CHECKSUMS_ALL, buffers, 2, &batch));
  uint64_t least = 1;
  int64_t sizes[2];
  OK(pagelift_decompression_scratch_bytes(batch, &least, NULL));
  FAILS(pagelift_decompression_wait(batch, sizes), EINVAL, "nothing is queued");
  OK(pagelift_decompression_launch(batch, NULL, least, NULL));
  FAILS(pagelift_decompression_wait(batch, sizes), EINVAL, "buffer 1");
  assert(sizes[0] == 5 && sizes[1] == -1 && memcmp(outputs[0], "hello", 5) == 0);
  pagelift_decompression_free(batch);
}

int main(int argc, const char* argv[]) {
  assert(argc == 3);
  device = argv[1], path = argv[2];
  FILE* file = fopen(path, "rb");
  file_bytes = fread(contents, 1, sizeof contents, file);
  assert(feof(file) && fclose(file) == 0);
  OK(pagelift_engine_open(device, 0, &engine));
  FAILS(pagelift_scan_new(NULL, &path, 1, &(PageliftScan*){NULL}), EINVAL, "engine is NULL");
  row_groups_and_deleted_rows();
  metrics_count_what_is_pruned();
  type_choices();
  constants_defaults_and_bounds();
  a_footer_is_read_once_for_each_version();
  a_source_is_released_once();
  a_failed_or_cancelled_read_stays_so();
  if (strcmp(device, "cpu") == 0)
    decompression();
  else
    an_allocator_may_refuse();
  pagelift_engine_close(engine);
  return 0;
}
