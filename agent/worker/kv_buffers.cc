#include "agent/worker/kv_buffers.h"

#include <fmt/core.h>

#include <utility>

namespace tandem::worker {
namespace {

constexpr size_t kMaxSpareBytes = 256 << 20;

}  // namespace

void KvBuffers::Put(uint64_t sequence, std::string kv) {
  const std::lock_guard lock(mutex_);
  const uint64_t size = kv.size();
  buffers_[sequence] = {std::move(kv), size};
}

Result<std::string> KvBuffers::TakeComplete(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  auto taken = buffers_.extract(sequence);
  if (taken.empty() || taken.mapped().bytes.size() != taken.mapped().total_bytes) {
    return Error{Code::kDataLoss, "the sequence's KV has not arrived whole"};
  }
  return std::move(taken.mapped().bytes);
}

void KvBuffers::Recycle(std::string kv) {
  const std::lock_guard lock(mutex_);
  if (kv.capacity() > spare_.capacity() && kv.capacity() <= kMaxSpareBytes) {
    spare_.swap(kv);
    spare_.clear();
  }
}

Result<std::string_view> KvBuffers::Kept(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  const auto found = buffers_.find(sequence);
  if (found == buffers_.end()) {
    return Error{Code::kUnavailable, "the earlier prompt's KV is not here"};
  }
  return std::string_view(found->second.bytes);
}

void KvBuffers::Drop(uint64_t sequence) {
  const std::lock_guard lock(mutex_);
  buffers_.erase(sequence);
}

void KvBuffers::Clear() {
  const std::lock_guard lock(mutex_);
  buffers_.clear();
  std::exchange(spare_, {});
}

Result<std::string> KvBuffers::Read(const v1::ReadKv& read) {
  const std::lock_guard lock(mutex_);
  const auto found = buffers_.find(read.sequence());
  if (found == buffers_.end()) {
    return Error{Code::kUnavailable, "the sequence's KV has been released"};
  }
  const std::string& bytes = found->second.bytes;
  if (read.offset() > bytes.size() || read.size() > bytes.size() - read.offset()) {
    return Error{Code::kInternal, fmt::format("a read of {} bytes at {} is outside the KV's {}",
                                              read.size(), read.offset(), bytes.size())};
  }
  return bytes.substr(read.offset(), read.size());
}

Status KvBuffers::Write(const v1::WriteKv& write) {
  const std::lock_guard lock(mutex_);
  Buffer& buffer = buffers_[write.sequence()];
  if (write.offset() != buffer.bytes.size() ||
      write.offset() + write.data().size() > write.total_bytes()) {
    return Error{
        Code::kDataLoss,
        fmt::format("a write of {} bytes at {} does not continue the KV, which has {} of {}",
                    write.data().size(), write.offset(), buffer.bytes.size(), write.total_bytes())};
  }
  if (write.offset() == 0 && write.total_bytes() <= spare_.capacity()) {
    buffer.bytes.swap(spare_);
  }
  // Reserving avoids copies as it grows. The size comes from a peer, hence the cap.
  constexpr uint64_t kMaxReservedBytes = 1 << 30;
  buffer.bytes.reserve(std::min(write.total_bytes(), kMaxReservedBytes));
  buffer.bytes.append(write.data());
  buffer.total_bytes = write.total_bytes();
  return {};
}

}  // namespace tandem::worker
