#include "agent/engine/native/rank_group.h"

#include <fmt/core.h>

#include "agent/engine/native/kv_chunks.h"

namespace tandem::agent {
namespace {

// The rank gives up on its helpers well before this.
constexpr auto kTokenizeTimeout = std::chrono::seconds(60);
// Beyond the hang timeout, so that a rank that is frozen altogether is found to be that.
constexpr auto kKvTimeoutMargin = std::chrono::milliseconds(700);

}  // namespace

RankGroup::RankGroup(const v1::AgentConfig& config, Executor& executor, RankRange ranks,
                     KvLayout layout, std::string model_fingerprint, const NativeMetrics& metrics)
    : executor_(executor),
      ranks_(ranks),
      layout_(std::move(layout)),
      model_fingerprint_(std::move(model_fingerprint)),
      kv_timeout_(std::chrono::seconds(config.hang_timeout_seconds()) + kKvTimeoutMargin),
      loop_(executor, ranks, config, metrics) {}

Result<std::vector<int32_t>> RankGroup::Tokenize(const v1::Prompt& prompt) {
  v1::RankRequest request;
  *request.mutable_tokenize() = prompt;
  TANDEM_ASSIGN_OR_RETURN(const Replies replies,
                          executor_.Call({ranks_.first}, request, kTokenizeTimeout));
  const auto& ids = replies.front().tokenize().ids();
  return std::vector<int32_t>(ids.begin(), ids.end());
}

Status RankGroup::ReadKv(SequenceId sequence, uint64_t total_bytes, const KvHandler& handle) {
  TANDEM_ASSIGN_OR_RETURN(const std::vector<KvSpan> spans, layout_.Cut(total_bytes));
  v1::RankRequest request;
  v1::ReadKv& read = *request.mutable_read_kv();
  read.set_sequence(sequence);
  for (const KvSpan& span : spans) {
    for (uint64_t offset = 0; offset < span.size; offset += kKvChunkBytes) {
      read.set_offset(offset);
      read.set_size(std::min<uint64_t>(kKvChunkBytes, span.size - offset));
      TANDEM_ASSIGN_OR_RETURN(v1::RankReply reply, CallInTurn(span.rank, request));
      if (reply.read_kv().size() != read.size()) {
        return Error{Code::kDataLoss, fmt::format("rank {} gave {} bytes of KV instead of {}",
                                                  span.rank, reply.read_kv().size(), read.size())};
      }
      TANDEM_RETURN_IF_ERROR(handle(span.offset + offset, std::move(*reply.mutable_read_kv())));
    }
  }
  return {};
}

Status RankGroup::WriteKv(SequenceId sequence, uint64_t total_bytes, uint64_t offset,
                          std::string_view data) {
  TANDEM_ASSIGN_OR_RETURN(const std::vector<KvSpan> spans, layout_.Cut(total_bytes));
  v1::RankRequest request;
  v1::WriteKv& write = *request.mutable_write_kv();
  write.set_sequence(sequence);
  for (const KvSpan& span : spans) {
    const uint64_t start = std::max(offset, span.offset);
    const uint64_t end = std::min(offset + data.size(), span.end());
    if (start < end) {
      write.set_offset(start - span.offset);
      write.set_total_bytes(span.size);
      write.mutable_data()->assign(data.substr(start - offset, end - start));
      TANDEM_RETURN_IF_ERROR(CallInTurn(span.rank, request));
    }
  }
  return {};
}

Result<v1::RankReply> RankGroup::CallInTurn(uint32_t rank, v1::RankRequest& request) {
  const std::lock_guard lock(kv_turn_);
  Result<Replies> replies = executor_.Call({rank}, request, kv_timeout_);
  if (replies.ok()) {
    return std::move(replies->front());
  }
  // A rank refuses a request that reaches it late, as after a pause of the pod. Another try is
  // fine.
  const Error& error = replies.error();
  return error.code == Code::kDeadlineExceeded ? Error{Code::kUnavailable, error.message} : error;
}

}  // namespace tandem::agent
