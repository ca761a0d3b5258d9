// Preloaded into a program, it prints a mark for each open and each read of a Parquet file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static void mark(int file, const char* text) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".parquet")) fputs(text, stderr);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int open64(const char* path, int flags, int mode) {
  const int file = REAL(open64)(path, flags, mode);
  mark(file, "<open>");
  return file;
}

ssize_t read(int file, void* into, size_t bytes) {
  mark(file, "<read>");
  return REAL(read)(file, into, bytes);
}

ssize_t pread64(int file, void* into, size_t bytes, off64_t offset) {
  mark(file, "<read>");
  return REAL(pread64)(file, into, bytes, offset);
}

ssize_t preadv2(int file, const struct iovec* into, int count, off_t offset, int flags) {
  mark(file, "<read>");
  return REAL(preadv2)(file, into, count, offset, flags);
}
