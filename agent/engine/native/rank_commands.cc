#include "agent/engine/native/rank_commands.h"

#include "common/log.h"

namespace tandem::agent {
namespace {

// A rank answers on a thread that does nothing else, so one that takes longer is frozen.
constexpr auto kInterruptTimeout = std::chrono::seconds(1);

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
  load.set_exchange_timeout_seconds(config.hang_timeout_seconds());
  return request;
}

// Each pod fetches or mounts the model for itself.
std::vector<uint32_t> RanksWithOtherWeights(const Replies& loaded) {
  std::vector<uint32_t> ranks;
  for (uint32_t rank = 1; rank < loaded.size(); ++rank) {
    if (loaded[rank].load_model().fingerprint() != loaded[0].load_model().fingerprint()) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

}  // namespace

Loading LoadRanks(const v1::AgentConfig& config, Executor& executor) {
  const RankRange ranks = Topology::Of(config.native()).all();
  const std::chrono::seconds timeout(config.startup_timeout_seconds());
  const TimePoint deadline = After(timeout);
  v1::RankRequest request = LoadRequest(config);
  const auto load = executor.Start(ranks, request, timeout);
  const Result<Replies> loaded = load->Wait();
  if (!loaded.ok()) {
    return {loaded.error(), load->failed_ranks()};
  }

  if (const std::vector<uint32_t> others = RanksWithOtherWeights(*loaded); !others.empty()) {
    return {Error{Code::kFailedPrecondition,
                  fmt::format("{} found other weights than rank 0 in {}; give every pod the same "
                              "file, and a model from the hub a model.revision",
                              NameRanks(others), config.model().path())},
            others};
  }

  request.mutable_link_peers();
  const auto time_left = std::chrono::ceil<std::chrono::seconds>(TimeUntil(deadline));
  const auto link = executor.Start(ranks, request, time_left);
  if (const Result<Replies> linked = link->Wait(); !linked.ok()) {
    return {linked.error(), link->failed_ranks()};
  }
  std::vector<v1::ModelShare> shares;
  for (const v1::RankReply& reply : *loaded) {
    shares.push_back(reply.load_model());
  }
  return {shares};
}

Result<RankGroups> FormGroups(const v1::AgentConfig& config, Executor& executor,
                              std::span<const v1::ModelShare> shares,
                              const NativeMetrics& metrics) {
  const Topology topology = Topology::Of(config.native());
  RankGroups groups;
  for (uint32_t group = 0; group < topology.groups; ++group) {
    const RankRange ranks = topology.Group(group);
    TANDEM_ASSIGN_OR_RETURN(KvLayout layout,
                            KvLayout::Of(ranks, shares.subspan(ranks.first, ranks.count)));
    groups.push_back(std::make_unique<RankGroup>(config, executor, ranks, std::move(layout),
                                                 shares[ranks.first].fingerprint(), metrics));
  }
  return groups;
}

void InterruptRanks(RankRange ranks, Executor& executor) {
  // One call for each, so that a lost rank does not keep the others from being told.
  v1::RankRequest request;
  request.mutable_interrupt();
  std::map<uint32_t, std::unique_ptr<Executor::Pending>> calls;
  for (const uint32_t rank : ranks.List()) {
    calls[rank] = executor.Start({rank}, request, kInterruptTimeout);
  }
  for (const auto& [rank, call] : calls) {
    const Result<Replies> replies = call->Wait();
    if (replies.ok() && replies->front().interrupt().has_awaited_rank()) {
      const v1::Position& position = replies->front().interrupt();
      log::Info("rank {} was waiting for rank {} in step {}", rank, position.awaited_rank(),
                position.step());
    }
  }
}

}  // namespace tandem::agent
