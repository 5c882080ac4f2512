#include "agent/executor/local_ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "agent/shm/endpoint.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

// A request of up to this size, as a step with few changes is, takes no allocation.
constexpr size_t kMaxStackBytes = 1024;

// Makes those that do not exist yet.
Result<std::vector<int>> LinkDescriptors(RankRange group, uint32_t rank, LocalRanks::Links& links) {
  const RankRange members =
      rank == group.first ? RankRange{rank + 1, group.count - 1} : RankRange{rank};
  std::vector<int> descriptors;
  for (const uint32_t member : members.List()) {
    if (!links.contains(member)) {
      TANDEM_ASSIGN_OR_RETURN(shm::Link link, shm::Link::Create());
      links.emplace(member, std::move(link));
    }
    descriptors.push_back(links.at(member).fd());
  }
  return descriptors;
}

}  // namespace

LocalRanks::Links LocalRanks::Launch(const v1::NativeConfig& config,
                                     std::span<const Placement> placements) {
  Links links;
  for (const uint32_t rank : ranks_.List()) {
    const Status launched = LaunchRank(config, rank, placements[rank - ranks_.first], links);
    if (!launched.ok()) {
      const std::string reason = ToValidUtf8(launched.error().message);
      listener_.OnFault(MakeFault(v1::Fault::CAUSE_START, std::array{rank},
                                  fmt::format("rank {}: {}", rank, reason)));
      return {};
    }
  }
  if (ranks_.first == Topology::Of(config).RootOf(ranks_.first)) {
    std::erase_if(links, [this](const auto& entry) { return ranks_.Contains(entry.first); });
  }
  return links;
}

Status LocalRanks::LaunchRank(const v1::NativeConfig& config, uint32_t rank,
                              const Placement& placement, Links& links) {
  const Topology topology = Topology::Of(config);
  RankProcess::Options options{
      .rank = rank,
      .group = topology.Group(topology.GroupOf(rank)),
      .command = {config.worker_command().begin(), config.worker_command().end()},
      .placement = placement};
  TANDEM_ASSIGN_OR_RETURN(options.link_fds, LinkDescriptors(options.group, rank, links));
  TANDEM_ASSIGN_OR_RETURN(auto process, RankProcess::Launch(options, listener_));
  processes_.push_back(std::move(process));
  return {};
}

Status LocalRanks::Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) {
  if (processes_.size() < ranks_.count) {
    return Error{Code::kUnavailable, "not all ranks could be launched"};
  }
  request.set_deadline_nanoseconds(std::chrono::nanoseconds(deadline.time_since_epoch()).count());
  std::array<char, kMaxStackBytes> small;
  std::string large;
  std::string_view bytes;
  if (request.SerializeToArray(small.data(), small.size())) {
    bytes = {small.data(), static_cast<size_t>(request.GetCachedSize())};
  } else {
    bytes = large = request.SerializeAsString();
  }
  for (uint32_t rank = ranks.first; rank < ranks.end(); ++rank) {
    RankProcess& process = *processes_[rank - ranks_.first];
    TANDEM_RETURN_IF_ERROR(process.Send(shm::ChannelOf(request).value(), bytes, deadline));
  }
  return {};
}

v1::GroupNews::Running LocalRanks::Examine() {
  v1::GroupNews::Running running;
  for (const auto& process : processes_) {
    *running.add_ranks() = process->Examine();
  }
  return running;
}

void LocalRanks::AskToStop() {
  for (const auto& process : processes_) {
    process->AskToStop();
  }
}

std::optional<v1::GroupNews::Gone> LocalRanks::Endings() {
  if (!std::ranges::all_of(processes_, [](const auto& process) { return process->gone(); })) {
    return std::nullopt;
  }
  v1::GroupNews::Gone gone;
  for (const auto& process : processes_) {
    *gone.add_ranks() = process->Ending();
  }
  return gone;
}

}  // namespace tandem::agent
