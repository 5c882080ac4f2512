#include "agent/engine/native/rank_commands.h"

#include "agent/engine/native/execution_loop.h"

namespace tandem::agent {
namespace {

// A rank answers on a thread that does nothing else, and is about to be stopped whether or not.
constexpr auto kInterruptTimeout = std::chrono::milliseconds(250);

v1::RankRequest LoadRequest(const v1::AgentConfig& config) {
  const v1::NativeConfig& native = config.native();
  v1::RankRequest request;
  v1::LoadModel& load = *request.mutable_load_model();
  load.set_path(config.model().path());
  load.set_slots(native.max_batch_size());
  load.set_max_seq_len(config.max_seq_len());
  load.set_max_batch_tokens(native.max_batch_tokens());
  load.set_deterministic(native.deterministic());
  load.set_tokenizes(config.role() == v1::ROLE_PREFILL);
  load.set_tp(Topology::Of(native).group_size);
  load.set_ep(std::max(1U, native.ep()));
  load.set_kv_cache_tokens(native.kv_cache_tokens());
  load.set_needs_device(!native.device_variable().empty());
  load.set_exchange_timeout_seconds(
      std::max<uint32_t>(config.startup_timeout_seconds(), ToSeconds(StepTimeout(config))));
  return request;
}

// The executor names no rank if all that it asked refuse alike, but these are only some of ours.
Loading Refusal(const v1::AgentConfig& config, const Error& error, const Executor::Pending& call) {
  const std::vector<uint32_t> failed = call.failed_ranks();
  const bool needs_names =
      config.native().dp() > 1 && !failed.empty() && !error.message.starts_with("rank");
  return {needs_names ? error.Within(NameRanks(failed)) : error, failed};
}

}  // namespace

Loading LoadRanks(const v1::AgentConfig& config, RankRange ranks, Executor& executor,
                  WeightsCheck& weights, const LoadOptions& options) {
  const std::chrono::seconds timeout(config.startup_timeout_seconds());
  const TimePoint deadline = After(timeout);
  v1::RankRequest request = LoadRequest(config);
  if (options.log_level) {
    request.mutable_load_model()->set_log_level(std::string(log::NameOf(*options.log_level)));
  }
  const auto load = executor.Start(ranks, request, timeout);
  const Result<Replies> loaded = load->Wait();
  if (!loaded.ok()) {
    return Refusal(config, loaded.error(), *load);
  }
  std::vector<v1::ModelShare> shares;
  for (const v1::RankReply& reply : *loaded) {
    shares.push_back(reply.load_model());
  }

  if (const std::vector<uint32_t> others = weights.Add(ranks.first, shares); !others.empty()) {
    return {Error{Code::kFailedPrecondition,
                  fmt::format("{} found other weights than rank 0 first did in {}; give every pod "
                              "the same file, and a model from the hub a model.revision",
                              NameRanks(others), config.model().path())},
            others};
  }

  request.mutable_link_peers()->set_step(options.step);
  const auto time_left = std::chrono::ceil<std::chrono::seconds>(TimeUntil(deadline));
  const auto link = executor.Start(ranks, request, time_left);
  if (const Result<Replies> linked = link->Wait(); !linked.ok()) {
    return Refusal(config, linked.error(), *link);
  }
  return {shares};
}

std::optional<v1::Fault> UnloadRanks(const v1::AgentConfig& config, RankRange ranks,
                                     Executor& executor) {
  v1::RankRequest request;
  request.mutable_unload_model();
  const auto unload =
      executor.Start(ranks, request, std::chrono::seconds(config.startup_timeout_seconds()));
  const Result<Replies> unloaded = unload->Wait();
  if (unloaded.ok()) {
    return std::nullopt;
  }
  const std::vector<uint32_t> failed = unload->failed_ranks();
  return MakeFault(v1::Fault::CAUSE_REPORTED, failed.empty() ? ranks.List() : failed,
                   unloaded.error().message);
}

void InterruptRanks(RankRange ranks, Executor& executor) {
  v1::RankRequest request;
  request.mutable_interrupt();
  uint32_t rank = ranks.first;
  for (const Result<v1::RankReply>& reply : executor.CallEach(ranks, request, kInterruptTimeout)) {
    if (reply.ok() && reply->interrupt().has_awaited_rank()) {
      const v1::Position& position = reply->interrupt();
      log::Info("rank {} was waiting for rank {} in step {}", rank, position.awaited_rank(),
                position.step());
    }
    ++rank;
  }
}

}  // namespace tandem::agent
