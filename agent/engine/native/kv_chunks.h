#pragma once

#include <cstdint>
#include <string>

#include "common/result.h"
#include "proto/instance.pb.h"

namespace tandem::agent {

// gRPC moves 64 KiB to 1 MiB messages several times faster than one large one.
inline constexpr uint32_t kKvChunkBytes = 256 * 1024;

v1::KvChunk MakeKvChunk(uint64_t offset, std::string data);

// Checks that a transfer arrives whole, in order and unchanged. llama.cpp would accept any bytes of
// the right length, and generate rubbish from them.
class KvChunkChecker {
 public:
  explicit KvChunkChecker(uint64_t total_bytes) : total_bytes_(total_bytes) {}

  Status Accept(const v1::KvChunk& chunk);
  [[nodiscard]] Status CheckComplete() const;

 private:
  uint64_t total_bytes_;
  uint64_t received_bytes_ = 0;
};

}  // namespace tandem::agent
