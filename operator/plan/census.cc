#include "operator/plan/census.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <utility>

namespace tandem::plan {
namespace {

bool IsLive(const ObservedPod* pod) {
  return pod != nullptr && pod->live();
}

// In order of role, template, index and life.
std::map<render::Life, Instance> GroupIntoLives(const std::vector<ObservedPod>& pods,
                                                PodList& strays) {
  std::map<render::Life, Instance> lives;
  for (const ObservedPod& pod : pods) {
    if (!pod.place) {
      strays.push_back(&pod);
      continue;
    }
    Instance& instance = lives.try_emplace(pod.place->life, pod.place->life).first->second;
    const int members = std::max(pod.Members(), pod.place->member + 1);
    instance.pods.resize(std::max<size_t>(instance.pods.size(), members));
    if (const ObservedPod* namesake = std::exchange(instance.pods[pod.place->member], &pod)) {
      strays.push_back(namesake);
    }
  }
  return lives;
}

bool IsSameInstance(const render::Life& left, const render::Life& right) {
  return left.role == right.role && left.template_hash == right.template_hash &&
         left.index == right.index;
}

bool Stays(const ObservedPod& pod) {
  return !pod.meta.deleting;
}

// A ready instance is kept before one that is not, and any before one that would have to be made.
void KeepTheBest(RoleCensus& role) {
  for (Instance& place : role.wanted) {
    const bool is_vacant = !place.AnyPod(Stays);
    const auto is_alike = [&](const Instance& other) {
      return other.life.template_hash == place.life.template_hash;
    };
    auto better = std::ranges::find_if(role.outgoing, [&](const Instance& other) {
      return is_alike(other) && other.ReadyBy() && !place.ReadyBy();
    });
    if (better == role.outgoing.end() && is_vacant) {
      better = std::ranges::find_if(role.outgoing, is_alike);
    }
    if (better != role.outgoing.end()) {
      std::swap(place, *better);
      if (is_vacant) {
        if (std::ranges::any_of(better->pods, std::identity())) {
          role.ended.push_back(std::move(*better));
        }
        role.outgoing.erase(better);
      }
    }
    place.is_wanted = true;
  }
}

}  // namespace

bool Instance::ReadyBy(kube::WallTime time) const {
  return std::ranges::all_of(pods, [&](const ObservedPod* pod) {
    return IsLive(pod) && pod->ready_since && *pod->ready_since <= time;
  });
}

bool Instance::Exists() const {
  return std::ranges::any_of(pods, IsLive);
}

bool Instance::LacksNode() const {
  return AnyPod(std::mem_fn(&ObservedPod::LacksNode));
}

const ObservedPod* Instance::ReportingLeader() const {
  const auto leader = std::ranges::find_if(
      pods, [](const ObservedPod* pod) { return IsLive(pod) && pod->report != nullptr; });
  return leader == pods.end() ? nullptr : *leader;
}

const AgentReport* Instance::Report() const {
  const ObservedPod* leader = ReportingLeader();
  return leader == nullptr ? nullptr : leader->report.get();
}

const AgentReport* Instance::Trouble() const {
  const AgentReport* report = Report();
  const bool lacks_ranks = report != nullptr && (report->state == api::AgentState::kDegraded ||
                                                 report->state == api::AgentState::kRecovering ||
                                                 report->state == api::AgentState::kFailed);
  return lacks_ranks ? report : nullptr;
}

bool Instance::Serves() const {
  const AgentReport* trouble = Trouble();
  return trouble == nullptr ? ReadyBy()
                            : trouble->ready_ranks > 0 && ReportingLeader()->ready_since;
}

std::string_view Instance::Label(std::string_view key) const {
  const auto pod = std::ranges::find_if(pods, std::identity());
  return pod == pods.end() ? std::string_view() : (*pod)->Label(key);
}

std::vector<const Instance*> RoleCensus::Present() const {
  std::vector<const Instance*> present;
  for (const std::vector<Instance>* instances : {&wanted, &outgoing}) {
    for (const Instance& instance : *instances) {
      if (std::ranges::any_of(instance.pods, std::identity())) {
        present.push_back(&instance);
      }
    }
  }
  return present;
}

int RoleCensus::CountExisting() const {
  return static_cast<int>(std::ranges::count_if(Present(), &Instance::Exists));
}

Census::Census(const render::Rendering& rendering, const std::vector<ObservedPod>& pods)
    : keeps_outgoing_(rendering.rollout.paused || rendering.rollout.partition.value > 0) {
  for (const api::Role role : api::kRoles) {
    const render::RoleRendering& rendered = render::RoleOf(rendering, role);
    for (int index = 0; index < rendered.replicas; ++index) {
      roles_.at(static_cast<size_t>(role))
          .wanted.push_back(
              {{role, rendered.template_hash, index}, PodList(rendered.pods_per_replica)});
    }
  }
  std::map<render::Life, Instance> lives = GroupIntoLives(pods, strays_);
  for (auto entry = lives.begin(); entry != lives.end(); ++entry) {
    const render::Life& life = entry->first;
    Instance& instance = entry->second;
    RoleCensus& role = roles_.at(static_cast<size_t>(life.role));
    const auto next = std::next(entry);
    const bool is_latest = next == lives.end() || !IsSameInstance(life, next->first);
    const bool is_wanted =
        life.index < std::ssize(role.wanted) && IsSameInstance(life, role.wanted[life.index].life);
    if (is_latest && is_wanted) {
      instance.pods.resize(std::max(instance.pods.size(), role.wanted[life.index].pods.size()));
      role.wanted[life.index] = std::move(instance);
    } else {
      (is_latest && instance.AnyPod(Stays) ? role.outgoing : role.ended)
          .push_back(std::move(instance));
    }
  }
  std::ranges::for_each(roles_, KeepTheBest);
}

std::vector<const Instance*> Census::Tended(api::Role role) const {
  std::vector<const Instance*> tended;
  for (const Instance& instance : Of(role).wanted) {
    tended.push_back(&instance);
  }
  if (keeps_outgoing_) {
    for (const Instance& instance : Of(role).outgoing) {
      tended.push_back(&instance);
    }
  }
  return tended;
}

}  // namespace tandem::plan
