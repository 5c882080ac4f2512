#pragma once

#include <cstdint>
#include <string>

#include "common/result.h"
#include "proto/instance.pb.h"

namespace tandem::agent {

// Each costs several wake-ups, so this is about the most that fits a rank's ring in one piece.
inline constexpr uint32_t kKvChunkBytes = 500 * 1024;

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
