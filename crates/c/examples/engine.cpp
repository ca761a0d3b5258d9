// The scan operator of a small engine: engine DEVICE FILE COLUMN [DELETED_ROW...]
//
// It adds up an integer column of one file of a table. The engine does its own reads, owns the
// device memory, cuts the file into tasks, and knows the table's schema, the file's partition and
// its deleted rows. Build it with -DWITH_CUDA and -lcudart to read from a card.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include "pagelift.h"
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

constexpr uint64_t kTasks = 3;

void check(int code) {
  if (code != 0) throw std::runtime_error(pagelift_last_error());
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Calls a function that makes an object, and pairs the object with the one that frees it.
template <class T, class Make, class... Arguments>
Owned<T> own(void (*free)(T*), Make make, Arguments... arguments) {
  T* object;
  check(make(arguments..., &object));
  return {object, free};
}

// The engine's memory. A real one would call its pool, such as RMM's, here.
std::atomic<uint64_t> allocations;

void* allocate(void*, uint64_t bytes, [[maybe_unused]] void* stream) {
  allocations++;
#ifdef WITH_CUDA
  void* memory;
  return cudaMallocAsync(&memory, bytes, cudaStream_t(stream)) == cudaSuccess ? memory : nullptr;
#else
  return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
#endif
}

void deallocate(void*, void* memory, uint64_t, [[maybe_unused]] void* stream) {
#ifdef WITH_CUDA
  cudaFreeAsync(memory, cudaStream_t(stream));
#else
  std::free(memory);
#endif
}

// The engine's I/O. A real one would send the requests to its cache or its store, all at once.
struct File {
  int descriptor;

  static int read(void* context, const PageliftRead* requests, uint64_t count) {
    for (const PageliftRead* request = requests; request < requests + count; request++) {
      for (uint64_t done = 0; done < request->bytes;) {
        const ssize_t bytes =
            pread(static_cast<File*>(context)->descriptor, static_cast<char*>(request->into) + done,
                  request->bytes - done, request->offset + done);
        if (bytes <= 0) return bytes < 0 ? errno : EIO;
        done += bytes;
      }
    }
    return 0;
  }

  static void release(void* context) {
    const std::unique_ptr<File> file(static_cast<File*>(context));
    close(file->descriptor);
  }
};

// Gives the task's share of the file's bytes as an input.
Owned<PageliftInput> open_share(const char* path, uint64_t task) {
  struct stat status;
  const int descriptor = open(path, O_RDONLY);
  if (descriptor < 0 || fstat(descriptor, &status) != 0)
    throw std::system_error(errno, std::generic_category(), path);
  const uint64_t size = status.st_size;
  const std::string version =
      std::to_string(status.st_mtim.tv_sec) + "." + std::to_string(status.st_mtim.tv_nsec);
  const PageliftSource source{new File{descriptor}, size, version.c_str(), File::read,
                              File::release};
  auto input = own(pagelift_input_free, pagelift_input_from_source, path, &source);
  check(pagelift_input_byte_range(input.get(), size * task / kTasks, size * (task + 1) / kTasks));
  return input;
}

// The table has the column as Int64, however the file stores it, and a partition column of dates.
void set_schema(PageliftScan* scan, const char* column) {
  const auto field = [](const char* format, const char* name) {
    ArrowSchema schema{};
    schema.format = format, schema.name = name, schema.flags = ARROW_FLAG_NULLABLE;
    schema.release = [](ArrowSchema* released) { released->release = nullptr; };
    return schema;
  };
  ArrowSchema values = field("l", column), day = field("tdD", "day"), table = field("+s", "");
  ArrowSchema* children[] = {&values, &day};
  table.n_children = 2, table.children = children;
  check(pagelift_scan_read_schema(scan, &table, PAGELIFT_MATCH_CASE_INSENSITIVE));
}

// A real engine would launch a kernel on the buffer instead.
template <class T>
std::vector<T> copy_to_host(const void* buffer, size_t count) {
  std::vector<T> copy(count);
#ifdef WITH_CUDA
  if (cudaMemcpy(copy.data(), buffer, count * sizeof(T), cudaMemcpyDefault) != cudaSuccess)
    throw std::runtime_error("cannot copy from the card");
#else
  std::memcpy(copy.data(), buffer, count * sizeof(T));
#endif
  return copy;
}

struct Totals {
  uint64_t rows = 0, sum = 0, pages = 0;

  void add(const ArrowArray& column) {
    const size_t end = column.offset + column.length;
    const auto values = copy_to_host<uint64_t>(column.buffers[1], end);
    const auto validity = column.null_count
                              ? copy_to_host<uint8_t>(column.buffers[0], (end + 7) / 8)
                              : std::vector<uint8_t>();
    for (size_t row = column.offset; row < end; row++)
      if (validity.empty() || (validity[row / 8] >> row % 8 & 1)) sum += values[row];
    rows += column.length;
  }
};

// What the tasks of one query share.
struct Query {
  Owned<PageliftEngine> engine;
  Owned<PageliftFooterCache> footers;
  Owned<PageliftCancellation> cancellation;
  const char *path, *column;
  std::vector<uint64_t> deleted_rows;
};

Totals run_task(const Query& query, uint64_t task) {
  const auto input = open_share(query.path, task);
  const auto day = own(pagelift_value_free, pagelift_value_from_text, "2024-01-31");
  PageliftInput* inputs[] = {input.get()};
  check(pagelift_input_constant(input.get(), "day", day.get()));
  check(pagelift_input_deleted_rows(input.get(), query.deleted_rows.data(),
                                    query.deleted_rows.size()));

  const auto scan =
      own(pagelift_scan_free, pagelift_scan_from_inputs, query.engine.get(), inputs, 1);
  set_schema(scan.get(), query.column);
  check(pagelift_scan_filter(scan.get(), "day >= '2024-01-01'"));
  check(pagelift_scan_footer_cache(scan.get(), query.footers.get()));
  check(pagelift_scan_cancellation(scan.get(), query.cancellation.get()));

  const auto reader = own(pagelift_reader_close, pagelift_reader_open, scan.get());
  Totals totals;
  for (;;) {
    ArrowDeviceArray batch;
    check(pagelift_reader_next(reader.get(), &batch));
    if (!batch.array.release) break;
    const Owned<ArrowArray> array(&batch.array, batch.array.release);
    totals.add(*array->children[0]);
  }
  PageliftMetrics metrics;
  check(pagelift_reader_metrics(reader.get(), &metrics, sizeof metrics));
  totals.pages = metrics.pages;
  return totals;
}

Owned<PageliftEngine> open_engine(const char* device) {
  const PageliftAllocator allocator{nullptr, allocate, deallocate, nullptr};
  PageliftEngineOptions options{};
  options.device = device, options.scratch_budget = 64 << 20, options.allocator = &allocator;
  auto engine = own(pagelift_engine_close, pagelift_engine_open_with, &options, sizeof options);
#ifndef WITH_CUDA
  int64_t card;
  check(pagelift_engine_card(engine.get(), &card));
  if (card >= 0) throw std::runtime_error("build this with -DWITH_CUDA to read from a card");
#endif
  return engine;
}

void run(const Query& query) {
  std::vector<std::future<Totals>> tasks;
  for (uint64_t task = 0; task < kTasks; task++)
    tasks.push_back(std::async(std::launch::async, run_task, std::cref(query), task));
  Totals all;
  try {
    for (auto& task : tasks) {
      const Totals totals = task.get();
      all.rows += totals.rows, all.sum += totals.sum, all.pages += totals.pages;
    }
  } catch (...) {
    pagelift_cancellation_cancel(query.cancellation.get());
    throw;
  }
  std::cout << all.rows << " rows, sum " << int64_t(all.sum) << "\n"
            << all.pages << " pages, " << allocations << " allocations\n";
}

}  // namespace

int main(int argc, const char* argv[]) try {
  if (argc < 4) throw std::runtime_error("usage: engine DEVICE FILE COLUMN [DELETED_ROW...]");
  std::vector<uint64_t> deleted_rows;
  for (int index = 4; index < argc; index++) deleted_rows.push_back(std::stoull(argv[index]));
  run({open_engine(argv[1]), own(pagelift_footer_cache_free, pagelift_footer_cache_new, 16 << 20),
       own(pagelift_cancellation_free, pagelift_cancellation_new), argv[2], argv[3], deleted_rows});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
