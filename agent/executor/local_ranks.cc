#include "agent/executor/local_ranks.h"

#include <algorithm>

#include "agent/executor/cpu_count.h"
#include "agent/shm/endpoint.h"
#include "common/log.h"

namespace tandem::agent {
namespace {

constexpr auto kStopGrace = std::chrono::seconds(3);

void WarnOfTooFewCpus(const v1::NativeConfig& config, uint32_t cpus, uint32_t threads) {
  const uint32_t ranks = Topology::Of(config).ranks_per_pod;
  if (ranks > cpus) {
    log::Warn("the pod has {} CPUs for {} ranks, which will wait for each other", cpus, ranks);
  } else if (config.threads() > threads) {
    log::Warn("threads is {}, but the pod's {} CPUs leave {} for each rank", config.threads(), cpus,
              threads);
  }
}

}  // namespace

Result<std::unique_ptr<LocalRanks>> LocalRanks::Launch(const v1::NativeConfig& config, uint32_t pod,
                                                       RankListener& listener) {
  const Topology topology = Topology::Of(config);
  const RankRange ranks = topology.Pod(pod);
  const uint32_t cpus = UsableCpuCount();
  TANDEM_ASSIGN_OR_RETURN(const std::vector<Placement> placements,
                          PlaceRanks(config, ranks.first, cpus, OwnEnvironment()));
  WarnOfTooFewCpus(config, cpus, placements.front().threads);

  std::unique_ptr<LocalRanks> local(new LocalRanks(ranks));
  for (const uint32_t rank : ranks.List()) {
    RankProcess::Options options{
        .rank = rank,
        .group = topology.Group(topology.GroupOf(rank)),
        .command = {config.worker_command().begin(), config.worker_command().end()},
        .placement = placements[rank - ranks.first]};
    TANDEM_ASSIGN_OR_RETURN(options.link_fds, local->MakeLinks(topology, rank));
    TANDEM_ASSIGN_OR_RETURN(auto process, RankProcess::Launch(options, listener));
    local->processes_.push_back(std::move(process));
  }
  std::erase_if(local->links_, [&](const auto& entry) {
    return ranks.Contains(entry.first) && ranks.Contains(topology.RootOf(entry.first));
  });
  return local;
}

Result<std::vector<int>> LocalRanks::MakeLinks(const Topology& topology, uint32_t rank) {
  const bool is_root = rank == topology.RootOf(rank);
  const RankRange members =
      is_root ? RankRange{rank + 1, topology.group_size - 1} : RankRange{rank};
  std::vector<int> descriptors;
  for (const uint32_t member : members.List()) {
    if (!links_.contains(member)) {
      TANDEM_ASSIGN_OR_RETURN(shm::Link link, shm::Link::Create());
      links_.emplace(member, std::move(link));
    }
    descriptors.push_back(links_.at(member).fd());
  }
  return descriptors;
}

Status LocalRanks::Send(RankRange ranks, v1::RankRequest& request, TimePoint deadline) {
  request.set_deadline_nanoseconds(std::chrono::nanoseconds(deadline.time_since_epoch()).count());
  const std::string bytes = request.SerializeAsString();
  for (uint32_t rank = ranks.first; rank < ranks.end(); ++rank) {
    RankProcess& process = *processes_[rank - ranks_.first];
    TANDEM_RETURN_IF_ERROR(process.Send(shm::ChannelOf(request).value(), bytes, deadline));
  }
  return {};
}

std::vector<pid_t> LocalRanks::pids() const {
  std::vector<pid_t> pids;
  pids.reserve(processes_.size());
  for (const auto& process : processes_) {
    pids.push_back(process->pid());
  }
  return pids;
}

float LocalRanks::load_progress() const {
  float slowest = 1;
  for (const auto& process : processes_) {
    slowest = std::min(slowest, process->load_progress());
  }
  return slowest;
}

void LocalRanks::Supervise() {
  for (const auto& process : processes_) {
    process->Supervise();
  }
}

void LocalRanks::Stop() {
  for (const auto& process : processes_) {
    process->AskToStop();
  }
  const TimePoint deadline = After(kStopGrace);
  for (const auto& process : processes_) {
    process->KillAt(deadline);
  }
}

}  // namespace tandem::agent
