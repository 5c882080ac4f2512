#include "operator/plan/census.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

bool IsLive(const ObservedPod* pod) {
  return pod != nullptr && pod->live();
}

std::set<std::string_view> ReadyRevisions(const RoleCensus& role, kube::WallTime time) {
  std::set<std::string_view> revisions;
  for (const std::vector<Instance>* instances : {&role.wanted, &role.outgoing}) {
    for (const Instance& instance : *instances) {
      if (instance.ReadyBy(time)) {
        revisions.insert(instance.Label(render::kRevisionLabel));
      }
    }
  }
  return revisions;
}

std::vector<Instance> GroupIntoInstances(const PodList& pods) {
  std::map<std::string, Instance> by_name;
  for (const ObservedPod* pod : pods) {
    by_name[pod->InstanceName()].pods.push_back(pod);
  }
  std::vector<Instance> instances;
  for (auto& entry : by_name) {
    PodList& members = entry.second.pods;
    members.resize(std::max<size_t>(members.size(), members.front()->Members()));
    instances.push_back(std::move(entry.second));
  }
  return instances;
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

bool Instance::IsWhole() const {
  return std::ranges::all_of(pods, IsLive);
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
  const auto pod = std::ranges::find_if(pods, IsLive);
  return pod == pods.end() ? std::string_view() : (*pod)->Label(key);
}

Census::Census(const render::Rendering& rendering, const std::vector<ObservedPod>& pods) {
  std::map<std::string, const ObservedPod*> unclaimed;
  for (const ObservedPod& pod : pods) {
    unclaimed[pod.meta.key.name] = &pod;
  }
  for (const api::Role role : api::kRoles) {
    const render::RoleRendering& rendered = render::RoleOf(rendering, role);
    for (int index = 0; index < rendered.replicas; ++index) {
      Instance& instance = roles_.at(static_cast<size_t>(role)).wanted.emplace_back();
      for (int member = 0; member < rendered.pods_per_replica; ++member) {
        const auto claimed = unclaimed.extract(render::PodName(rendered, index, member));
        instance.pods.push_back(claimed ? claimed.mapped() : nullptr);
      }
    }
  }
  std::map<api::Role, PodList> unwanted;
  for (const auto& entry : unclaimed) {
    const ObservedPod* pod = entry.second;
    if (!pod->live()) {
      continue;
    }
    const auto* role =
        std::ranges::find(api::kRoles, pod->Label(render::kRoleLabel), api::RoleName);
    (role == api::kRoles.end() ? strays_ : unwanted[*role]).push_back(pod);
  }
  for (const auto& [role, of_role] : unwanted) {
    roles_.at(static_cast<size_t>(role)).outgoing = GroupIntoInstances(of_role);
  }
}

std::set<std::string_view> Census::ServingRevisions(kube::WallTime time) const {
  std::set<std::string_view> both;
  std::ranges::set_intersection(ReadyRevisions(Of(api::Role::kPrefill), time),
                                ReadyRevisions(Of(api::Role::kDecode), time),
                                std::inserter(both, both.end()));
  return both;
}

}  // namespace tandem::plan
