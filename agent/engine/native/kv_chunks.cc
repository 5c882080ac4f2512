#include "agent/engine/native/kv_chunks.h"

#include <fmt/core.h>
#include <xxhash.h>
// It puts the CPU's widest vectors behind the same names.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace tandem::agent {
namespace {

uint64_t Checksum(const v1::KvChunk& chunk) {
  return XXH3_64bits_withSeed(chunk.data().data(), chunk.data().size(), chunk.offset());
}

}  // namespace

v1::KvChunk MakeKvChunk(uint64_t offset, std::string data) {
  v1::KvChunk chunk;
  chunk.set_offset(offset);
  chunk.set_data(std::move(data));
  chunk.set_checksum(Checksum(chunk));
  return chunk;
}

Status KvChunkChecker::Accept(const v1::KvChunk& chunk) {
  if (chunk.offset() != received_bytes_) {
    return Error{Code::kDataLoss, fmt::format("a KV chunk starts at byte {} instead of {}",
                                              chunk.offset(), received_bytes_)};
  }
  if (chunk.data().size() > total_bytes_ - received_bytes_) {
    return Error{Code::kDataLoss,
                 fmt::format("the KV is longer than the {} bytes announced", total_bytes_)};
  }
  if (chunk.checksum() != Checksum(chunk)) {
    return Error{Code::kDataLoss,
                 fmt::format("the KV chunk at byte {} fails its checksum", chunk.offset())};
  }
  received_bytes_ += chunk.data().size();
  return {};
}

Status KvChunkChecker::CheckComplete() const {
  if (received_bytes_ != total_bytes_) {
    return Error{Code::kDataLoss,
                 fmt::format("the KV ended after {} of {} bytes", received_bytes_, total_bytes_)};
  }
  return {};
}

}  // namespace tandem::agent
