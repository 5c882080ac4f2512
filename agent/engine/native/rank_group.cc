#include "agent/engine/native/rank_group.h"

#include <fmt/core.h>

#include "agent/engine/native/kv_chunks.h"
#include "agent/shm/endpoint.h"
#include "common/sleep.h"

namespace tandem::agent {
namespace {

// The rank gives up on a prompt's helpers well before this.
constexpr auto kShortestControlTimeout = std::chrono::seconds(60);
// Leaves the control channel to prompts for half of the time.
constexpr auto kAdapterPollPause = std::chrono::milliseconds(10);
// Beyond the hang timeout, so that a rank that is frozen altogether is found to be that.
constexpr auto kKvTimeoutMargin = std::chrono::milliseconds(700);

// Nothing while a rank is still at it.
std::optional<Result<std::string>> FoldAdapterProgress(RankRange ranks, const EachReply& replies) {
  std::vector<RankFailure> failures;
  for (uint32_t rank = ranks.first; const Result<v1::RankReply>& reply : replies) {
    if (!reply.ok()) {
      failures.push_back({rank, reply.error()});
    } else if (reply->load_adapter().pending()) {
      return std::nullopt;
    } else if (reply->load_adapter().has_failure()) {
      failures.push_back({rank, shm::FromFailure(reply->load_adapter().failure())});
    }
    ++rank;
  }
  if (!failures.empty()) {
    return FoldFailures(failures, ranks.count);
  }
  const std::string& fingerprint = replies.front()->load_adapter().fingerprint();
  for (uint32_t rank = ranks.first; const Result<v1::RankReply>& reply : replies) {
    if (fingerprint.empty() || reply->load_adapter().fingerprint() != fingerprint) {
      return Error{Code::kFailedPrecondition,
                   fmt::format("rank {} found another file than rank {}; give every pod the same",
                               rank, ranks.first)};
    }
    ++rank;
  }
  return fingerprint;
}

}  // namespace

RankGroup::RankGroup(const v1::AgentConfig& config, Executor& executor, LoadedGroup loaded,
                     const NativeMetrics& metrics, std::function<void()> wake)
    : executor_(executor),
      ranks_(loaded.ranks),
      layout_(std::move(loaded.layout)),
      model_fingerprint_(std::move(loaded.model_fingerprint)),
      kv_timeout_(std::chrono::seconds(config.hang_timeout_seconds()) + kKvTimeoutMargin),
      control_timeout_(std::max<Duration>(kShortestControlTimeout, kv_timeout_)),
      adapter_timeout_(config.startup_timeout_seconds()),
      loop_(executor, ranks_, config, metrics, loaded.last_step, loaded.can_cut_kv),
      adapters_(config.model().adapter_folder(),
                {.load = std::bind_front(&RankGroup::LoadAdapter, this),
                 .unload = [this](uint32_t id) { loop_.UnloadAdapter(id); }},
                std::move(wake)) {}

Result<std::vector<int32_t>> RankGroup::Tokenize(const v1::Prompt& prompt) {
  v1::RankRequest request;
  *request.mutable_tokenize() = prompt;
  const std::lock_guard lock(control_turn_);
  if (retired_) {
    return *retired_;
  }
  TANDEM_ASSIGN_OR_RETURN(const Replies replies,
                          executor_.Call({ranks_.first}, request, control_timeout_));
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
                          std::string data) {
  TANDEM_ASSIGN_OR_RETURN(const std::vector<KvSpan> spans, layout_.Cut(total_bytes));
  v1::RankRequest request;
  v1::WriteKv& write = *request.mutable_write_kv();
  write.set_sequence(sequence);
  const uint64_t size = data.size();
  for (const KvSpan& span : spans) {
    const uint64_t start = std::max(offset, span.offset);
    const uint64_t end = std::min(offset + size, span.end());
    if (start < end) {
      write.set_offset(start - span.offset);
      write.set_total_bytes(span.size);
      write.set_data(end - start == size ? std::exchange(data, {})
                                         : data.substr(start - offset, end - start));
      TANDEM_RETURN_IF_ERROR(CallInTurn(span.rank, request));
    }
  }
  return {};
}

EachReply RankGroup::Command(v1::RankRequest request) {
  const std::lock_guard lock(control_turn_);
  return retired_ ? EachReply(ranks_.count, *retired_)
                  : executor_.CallEach(ranks_, request, control_timeout_);
}

EachReply RankGroup::SetLogLevel(log::Level level) {
  v1::RankRequest request;
  request.mutable_set_log_level()->set_level(std::string(log::NameOf(level)));
  return Command(request);
}

void RankGroup::Retire(const std::string& reason) {
  const std::scoped_lock lock(kv_turn_, control_turn_);
  retired_ = {Code::kUnavailable, reason};
}

Result<std::string> RankGroup::LoadAdapter(uint32_t id, const std::string& path,
                                           const std::stop_token& stop) {
  v1::RankRequest request;
  request.mutable_load_adapter()->set_id(id);
  request.mutable_load_adapter()->set_path(path);
  const TimePoint deadline = After(adapter_timeout_);
  while (!stop.stop_requested() && Now() < deadline) {
    if (auto outcome = FoldAdapterProgress(ranks_, Command(request))) {
      return *std::move(outcome);
    }
    Sleep(kAdapterPollPause, stop);
  }
  return Error{Code::kDeadlineExceeded,
               stop.stop_requested()
                   ? "the ranks have stopped"
                   : fmt::format("it was not read within the startup timeout of {} s",
                                 adapter_timeout_.count())};
}

Result<v1::RankReply> RankGroup::CallInTurn(uint32_t rank, v1::RankRequest& request) {
  const std::lock_guard lock(kv_turn_);
  if (retired_) {
    return *retired_;
  }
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
