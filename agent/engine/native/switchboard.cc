#include "agent/engine/native/switchboard.h"

#include <fmt/core.h>

#include "common/hash.h"

namespace tandem::agent {
namespace {

bool IsDeviceFault(const std::optional<v1::Fault>& fault) {
  return fault && fault->cause() == v1::Fault::CAUSE_DEVICE;
}

}  // namespace

Switchboard::Switchboard(const v1::AgentConfig& config, const std::string& instance,
                         std::vector<Placement> placements, Ledger& ledger,
                         std::function<void()> wake)
    : config_(config),
      topology_(Topology::Of(config.native())),
      ledger_(ledger),
      // The upper half tells this leader's epochs from those of the one before.
      last_epoch_(RandomNumber() << 32),
      lives_(topology_.groups),
      followers_(config, instance, *this),
      own_ranks_(config.native(), 0, std::move(placements), *this, std::move(wake)) {
  ledger_.SetDevices(0, own_ranks_.devices());
}

std::shared_ptr<GroupLife> Switchboard::Begin(uint32_t group) {
  const std::chrono::seconds hang_timeout(config_.hang_timeout_seconds());
  PodHost& pods = *this;
  const std::lock_guard lock(mutex_);
  lives_[group] = std::make_shared<GroupLife>(topology_, group, ++last_epoch_, hang_timeout, pods);
  return lives_[group];
}

void Switchboard::Order(const v1::GroupOrder& order) {
  for (const uint32_t pod : topology_.PodsOf(topology_.Group(order.group()))) {
    if (pod == 0) {
      own_ranks_.Order(order);
    } else if (!followers_.Order(pod, order)) {
      // If it went just before this life began, the life has not heard.
      const std::vector<uint32_t> ranks = topology_.Pod(pod).List();
      const std::lock_guard lock(mutex_);
      GroupLife& life = *lives_[order.group()];
      life.Fail(MakeFault(v1::Fault::CAUSE_POD_LOST, ranks,
                          fmt::format("pod {} was lost with {}", pod, NameRanks(ranks))));
      life.OnGone(pod, {});
    }
  }
}

Status Switchboard::Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
                         TimePoint deadline) {
  for (uint32_t pod = topology_.PodOf(ranks.first); pod <= topology_.PodOf(ranks.end() - 1);
       ++pod) {
    const RankRange part = ranks.Intersect(topology_.Pod(pod));
    TANDEM_RETURN_IF_ERROR(pod == 0 ? own_ranks_.Send(epoch, part, request, deadline)
                                    : followers_.Send(epoch, part, request, deadline));
  }
  return {};
}

void Switchboard::OnReply(uint64_t epoch, uint32_t rank, v1::RankReply& reply) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<GroupLife> life = lives_[topology_.GroupOf(rank)];
  lock.unlock();
  if (life && life->epoch() == epoch) {
    life->executor().OnReply(rank, reply);
  }
}

void Switchboard::OnNews(uint32_t pod, const v1::PodNews& news) {
  const std::lock_guard lock(mutex_);
  for (const v1::GroupNews& item : news.groups()) {
    const std::shared_ptr<GroupLife>& life = lives_[item.group()];
    if (life && life->epoch() == item.epoch()) {
      Hear(pod, item, *life);
    }
  }
}

void Switchboard::Hear(uint32_t pod, const v1::GroupNews& news, GroupLife& life) {
  if (news.has_running()) {
    ledger_.Observe(news.running());
    life.OnRunning(pod, news.running());
  } else if (news.has_gone()) {
    life.OnGone(pod, news.gone());
  } else if (news.has_fault()) {
    // By the time of a second report of the fault, the others may have started again.
    const bool is_known = IsDeviceFault(life.executor().Verdict({}));
    life.Fail(news.fault());
    if (IsDeviceFault(news.fault()) && !is_known) {
      FailOthersOnDevice(news.fault());
    }
  }
}

void Switchboard::FailOthersOnDevice(const v1::Fault& fault) {
  // No request of another group had a part in it.
  v1::Fault shared = fault;
  shared.clear_step();
  for (const uint32_t rank : ledger_.RanksOnDeviceOf(fault.ranks(0))) {
    if (const std::shared_ptr<GroupLife>& life = lives_[topology_.GroupOf(rank)]) {
      life->Fail(shared);
    }
  }
}

void Switchboard::OnPodJoining(const v1::Registration& registration) {
  const std::vector<std::string> devices(registration.devices().begin(),
                                         registration.devices().end());
  ledger_.SetDevices(registration.pod(), devices);
}

void Switchboard::OnPodLost(uint32_t pod, const v1::Fault& fault) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t group : topology_.GroupsOf(topology_.Pod(pod))) {
    if (const std::shared_ptr<GroupLife>& life = lives_[group]) {
      life->Fail(fault);
      life->OnGone(pod, {});
    }
  }
}

}  // namespace tandem::agent
