// The kernels are compiled with the compiler's address and alignment instrumentation, but without
// its run time: every load and store calls one of these functions instead.
#include <cstddef>
#include <cstdint>

namespace {

struct Range {
  uintptr_t begin, size;
  bool holds(uintptr_t at, size_t bytes) const {
    return at - begin < size && bytes <= size - (at - begin);
  }
};

// Ranges that recent accesses of this launch fell in.
constexpr unsigned kRecent = 8;
thread_local Range recent[kRecent];
thread_local unsigned oldest;

// A kernel's own frames lie just above the frame of the check.
constexpr uintptr_t kFrameBytes = 32 << 10;

}  // namespace

extern "C" {

// A program without kernels has no such section.
[[gnu::weak]] extern const char __start_pagelift_tables[], __stop_pagelift_tables[];

/// The allocation that holds an access. If there is none, the launch fails and this does not
/// return.
Range pagelift_find_range(uintptr_t at, size_t bytes);
[[noreturn]] void pagelift_misaligned(uintptr_t at);

void pagelift_forget_ranges() {
  for (Range& range : recent) range = {};
}

static inline void check(uintptr_t at, size_t bytes) {
  if (at - reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < kFrameBytes) return;
  for (const Range& range : recent)
    if (range.holds(at, bytes)) return;
  const Range tables = {reinterpret_cast<uintptr_t>(__start_pagelift_tables),
                        uintptr_t(__stop_pagelift_tables - __start_pagelift_tables)};
  if (tables.holds(at, bytes)) return;
  const Range found = pagelift_find_range(at, bytes);
  recent[oldest++ % kRecent] = found;
}

#define CHECK_ACCESS(size)                                            \
  void __asan_load##size##_noabort(uintptr_t at) { check(at, size); } \
  void __asan_store##size##_noabort(uintptr_t at) { check(at, size); }

CHECK_ACCESS(1)
CHECK_ACCESS(2)
CHECK_ACCESS(4)
CHECK_ACCESS(8)
CHECK_ACCESS(16)
void __asan_loadN_noabort(uintptr_t at, size_t bytes) { check(at, bytes); }
void __asan_storeN_noabort(uintptr_t at, size_t bytes) { check(at, bytes); }
void __asan_handle_no_return() {}
void __ubsan_handle_type_mismatch_v1(void*, uintptr_t at) { pagelift_misaligned(at); }
}
