// The CRC-32 of pages as they are stored. A page is intact if its residue ends up zero.
#include "checksum/crc32.cuh"

DEVICE_INLINE void sum_page_share(const PageCheckArgs& args, CrcShared& shared) {
  PageCheck& page = args.checks[last_at_most(blockIdx.x, args.count,
                                             [&](u32 i) { return args.checks[i].first_block; })];
  const u32 begin = (blockIdx.x - page.first_block) * kCrcShareBytes;
  const u32 declared =
      begin == 0 && threadIdx.x == 0 ? crc_declared_residue(page.crc, page.bytes) : 0;
  block_add_residue(shared, global(page.data), begin, min(begin + kCrcShareBytes, page.bytes),
                    declared, page.residue);
}

KERNEL(sum_pages, 6, sum_page_share)
