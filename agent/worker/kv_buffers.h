#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::worker {

// KV on its way out of or into the backend, in host memory. It lets a transfer run beside the
// steps: the KV thread reads and writes here while the execute thread computes.
//
// Only a sequence that holds a slot has a buffer, so the slots bound the memory, but for the
// prompts that the agent has asked to keep, and one spare buffer.
class KvBuffers {
 public:
  // For the execute thread.
  void Put(uint64_t sequence, std::string kv);
  Result<std::string> TakeComplete(uint64_t sequence);
  // Gives back what was taken. Unmapping it would hold up the step, and faulting in new pages would
  // slow the next transfer.
  void Recycle(std::string kv);
  // Of a prompt that was Put. It is valid until that is dropped.
  Result<std::string_view> Kept(uint64_t sequence);
  void Drop(uint64_t sequence);

  // For a reload, which ends all sequences.
  void Clear();

  // For the KV thread.
  Result<std::string> Read(const v1::ReadKv& read);
  Status Write(const v1::WriteKv& write);

 private:
  struct Buffer {
    std::string bytes;
    uint64_t total_bytes = 0;
  };

  std::mutex mutex_;
  std::map<uint64_t, Buffer> buffers_;
  std::string spare_;
};

}  // namespace tandem::worker
