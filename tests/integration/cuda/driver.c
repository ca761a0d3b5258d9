// A stand-in for the CUDA driver. Its memory is the host's, and its kernels do nothing.
//
// FAIL_INIT and FAIL_ALLOC are codes to fail with. NO_POOLS takes memory pools away, GOOD_CUBIN is
// the only binary that loads, MAX_MODULES is how many load, and CAPTURING refuses what would end
// the capture of a graph.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { kInvalidImage = 200, kNotSupported = 801, kCaptureUnsupported = 900, kRelaxed = 2 };

static _Thread_local int capture_mode;
static char handle[8];

static int setting(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }
static int unless_capturing(void) {
  return setting("CAPTURING") && capture_mode != kRelaxed ? kCaptureUnsupported : 0;
}
static int with_pools(void) { return setting("NO_POOLS") ? kNotSupported : unless_capturing(); }

#define SUCCEEDS(name) \
  int name() { return 0; }
#define MAKES_HANDLE(name) \
  int name(void** out) { return *out = handle, 0; }
#define COPIES(name) \
  int name(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }

SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuMemPoolDestroy)
SUCCEEDS(cuMemPoolSetAttribute)
MAKES_HANDLE(cuDevicePrimaryCtxRetain)
MAKES_HANDLE(cuModuleGetFunction)
MAKES_HANDLE(cuModuleGetGlobal_v2)
MAKES_HANDLE(cuStreamCreateWithPriority)
MAKES_HANDLE(cuEventCreate)
COPIES(cuMemcpyAsync)
COPIES(cuMemcpyDtoDAsync_v2)

int cuInit() { return setting("FAIL_INIT"); }
int cuDriverGetVersion(int* version) { return *version = 12080, 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device) { return *device = 0, 0; }
int cuDeviceGetName(char* name) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes) { return *bytes = 1 << 28, 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return *free = *total = 1 << 28, 0; }

int cuDeviceGetAttribute(int* value, int attribute) {
  enum { kMajor = 75, kMinor = 76, kHasPools = 115 };
  *value = attribute == kMajor      ? 12
           : attribute == kMinor    ? 0
           : attribute == kHasPools ? !setting("NO_POOLS")
                                    : 1;
  return 0;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int old = capture_mode;
  return capture_mode = *mode, *mode = old, 0;
}

int cuModuleLoadData(void** module, const char* binary) {
  static _Atomic int loaded;
  if (setting("MAX_MODULES") && ++loaded > setting("MAX_MODULES")) return kNotSupported;
  return *module = handle, strcmp(binary, getenv("GOOD_CUBIN")) ? kInvalidImage : 0;
}

int cuMemHostAlloc(void** memory, size_t bytes) {
  *memory = memset(aligned_alloc(256, bytes + 255 & ~255), 0, bytes);
  return unless_capturing();
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
  return setting("FAIL_ALLOC") ?: cuMemHostAlloc(memory, bytes);
}
int cuMemAllocFromPoolAsync(void** memory, size_t bytes) {
  return with_pools() ?: cuMemAlloc_v2(memory, bytes);
}
int cuMemPoolCreate(void** pool) { return *pool = handle, with_pools(); }
int cuMemFree_v2(void* memory) { return free(memory), unless_capturing(); }
int cuMemFreeHost(void* memory) { return cuMemFree_v2(memory); }
int cuMemFreeAsync(void* memory) { return with_pools() ?: cuMemFree_v2(memory); }
int cuMemsetD8Async(void* to, uint8_t value, size_t bytes) { return memset(to, value, bytes), 0; }
int cuStreamSynchronize() { return unless_capturing(); }
int cuEventQuery() { return unless_capturing(); }
int cuEventSynchronize() { return unless_capturing(); }
int cuEventElapsedTime(float* millis) { return *millis = 0, 0; }
int cuCtxSynchronize() { return setting("CAPTURING") ? kCaptureUnsupported : 0; }
