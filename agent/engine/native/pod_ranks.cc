#include "agent/engine/native/pod_ranks.h"

#include <thread>

namespace tandem::agent {
namespace {

// A rank is killed after 3 s. One that is stuck in a driver can outlast that too.
constexpr auto kStopTimeout = std::chrono::seconds(5);
constexpr auto kStopCheckInterval = std::chrono::milliseconds(2);

v1::GroupNews& AddNews(uint32_t group, uint64_t epoch, v1::PodNews& news) {
  v1::GroupNews& item = *news.add_groups();
  item.set_group(group);
  item.set_epoch(epoch);
  return item;
}

}  // namespace

// One epoch of a group's ranks here. It marks what they say with that epoch.
class PodRanks::Crew final : public RankListener {
 public:
  Crew(PodRanks& pod, const v1::GroupOrder& order, RankRange ranks)
      : pod_(pod), group_(order.group()), epoch_(order.epoch()), ranks_(ranks, *this) {}

  void OnReply(uint32_t rank, v1::RankReply& reply) override {
    pod_.listener_.OnReply(epoch_, rank, reply);
  }

  void OnFault(const v1::Fault& fault) override {
    v1::PodNews news;
    *AddNews(group_, epoch_, news).mutable_fault() = fault;
    pod_.listener_.OnNews(pod_.pod_, news);
  }

  // The ranks first, or they would report the closing of their links.
  void AskToStop() {
    ranks_.AskToStop();
    pod_.relays_.Close(epoch_);
  }

  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  [[nodiscard]] LocalRanks& ranks() { return ranks_; }

 private:
  PodRanks& pod_;
  const uint32_t group_;
  const uint64_t epoch_;
  LocalRanks ranks_;
};

PodRanks::PodRanks(const v1::NativeConfig& config, uint32_t pod, std::vector<Placement> placements,
                   PodListener& listener, std::function<void()> wake)
    : config_(config),
      topology_(Topology::Of(config)),
      pod_(pod),
      placements_(std::move(placements)),
      listener_(listener),
      wake_(std::move(wake)),
      relays_(topology_, pod) {
  for (uint32_t rank = topology_.Pod(pod).first; const Placement& placement : placements_) {
    health_.emplace_back(RankHealth::At(topology_, rank++)).device_id = placement.device;
  }
}

PodRanks::~PodRanks() {
  PodRanks::Stop();
}

void PodRanks::Order(const v1::GroupOrder& order) {
  const std::lock_guard lock(mutex_);
  orders_[order.group()] = order;
  wake_();
}

Status PodRanks::Send(uint64_t epoch, RankRange ranks, v1::RankRequest& request,
                      TimePoint deadline) {
  const std::shared_lock lock(crews_mutex_);
  const auto crew = crews_.find(topology_.GroupOf(ranks.first));
  if (crew == crews_.end() || crew->second->epoch() != epoch) {
    return {};
  }
  return crew->second->ranks().Send(ranks, request, deadline);
}

Status PodRanks::Introduce(v1::Registration& registration) {
  for (const std::string& device : devices()) {
    registration.add_devices(device);
  }
  return {};
}

void PodRanks::Supervise() {
  std::unique_lock lock(mutex_);
  const std::map<uint32_t, v1::GroupOrder> orders = orders_;
  lock.unlock();
  v1::PodNews news;
  for (const auto& [group, order] : orders) {
    Reconcile(order, news);
  }
  listener_.OnNews(pod_, news);
}

void PodRanks::Reconcile(const v1::GroupOrder& order, v1::PodNews& news) {
  const uint32_t group = order.group();
  const bool is_wanted = order.goal() != v1::GroupOrder::GOAL_STOP;
  if (const auto old = crews_.find(group);
      old != crews_.end() && (!is_wanted || old->second->epoch() != order.epoch())) {
    Crew& crew = *old->second;
    crew.AskToStop();
    Show(order, {});
    const std::optional<v1::GroupNews::Gone> endings = crew.ranks().Endings();
    if (!endings) {
      return;
    }
    *AddNews(group, crew.epoch(), news).mutable_gone() = *endings;
    ended_epochs_[group] = crew.epoch();
    std::unique_lock lock(crews_mutex_);
    const auto ended = crews_.extract(old);
    lock.unlock();
  }

  if (is_wanted) {
    if (!crews_.contains(group)) {
      Launch(order);
    }
    const v1::GroupNews::Running running = crews_.at(group)->ranks().Examine();
    Show(order, running);
    *AddNews(group, order.epoch(), news).mutable_running() = running;
  } else if (std::exchange(ended_epochs_[group], order.epoch()) != order.epoch()) {
    // It was stopped before it had been launched.
    AddNews(group, order.epoch(), news).mutable_gone();
  }
}

void PodRanks::Launch(const v1::GroupOrder& order) {
  const RankRange own = topology_.Pod(pod_);
  const RankRange ranks = topology_.Group(order.group()).Intersect(own);
  auto crew = std::make_unique<Crew>(*this, order, ranks);
  const auto placements = std::span(placements_).subspan(ranks.first - own.first, ranks.count);
  relays_.Open(order, crew->ranks().Launch(config_, placements), *crew);
  const std::lock_guard lock(crews_mutex_);
  crews_[order.group()] = std::move(crew);
}

void PodRanks::Show(const v1::GroupOrder& order, const v1::GroupNews::Running& running) {
  const RankRange own = topology_.Pod(pod_);
  const bool serves = order.goal() == v1::GroupOrder::GOAL_SERVE;
  const std::lock_guard lock(mutex_);
  for (const uint32_t rank : topology_.Group(order.group()).Intersect(own).List()) {
    ShowStopped(health_[rank - own.first]);
  }
  for (const v1::RankVitals& vitals : running.ranks()) {
    ShowRunning(vitals, order.epoch(), serves ? RankState::kReady : RankState::kLoading,
                health_[vitals.rank() - own.first]);
  }
}

void PodRanks::Stop() {
  for (const auto& [group, crew] : crews_) {
    crew->AskToStop();
  }
  const TimePoint deadline = After(kStopTimeout);
  for (const auto& [group, crew] : crews_) {
    while (!crew->ranks().Endings() && Now() < deadline) {
      std::this_thread::sleep_for(kStopCheckInterval);
    }
  }
  const std::lock_guard lock(crews_mutex_);
  crews_.clear();
}

std::vector<std::string> PodRanks::devices() const {
  std::vector<std::string> devices;
  devices.reserve(placements_.size());
  for (const Placement& placement : placements_) {
    devices.push_back(placement.device);
  }
  return devices;
}

std::vector<RankHealth> PodRanks::Describe() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

}  // namespace tandem::agent
