#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "operator/plan/testing/world.h"
#include "operator/render/labels.h"

namespace tandem::plan::testing {

// By name.
using PodMap = std::map<std::string, ObservedPod>;

// The pods of one life, counted without the planner's help.
struct Group {
  std::string role;
  std::string revision;
  std::string template_hash;
  std::vector<std::string> pods;
  // It has all its pods.
  bool whole = false;
  // None of them is going, has failed or has lost its node.
  bool sound = true;
  bool ready = true;
};

// By the life's name.
inline std::map<std::string, Group> GroupsOf(const PodMap& pods) {
  std::map<std::string, Group> groups;
  for (const auto& [name, pod] : pods) {
    Group& group = groups[pod.LifeName()];
    group.role = pod.Label(render::kRoleLabel);
    group.revision = pod.Label(render::kRevisionLabel);
    group.template_hash = pod.Label(render::kTemplateHashLabel);
    group.pods.push_back(name);
    group.whole = std::ssize(group.pods) == pod.Members();
    group.sound = group.sound && pod.live() && !pod.node_lost_since;
    group.ready = group.ready && pod.ready_since;
  }
  for (auto& [name, group] : groups) {
    group.ready = group.ready && group.whole && group.sound;
  }
  return groups;
}

// A cluster whose pods take time to start and to end, and an operator that hears of it late.
// A pod that has the word "broken" anywhere in it cannot pull its image, and no node fits one that
// has "nowhere".
class Simulator {
 public:
  // How a pass ends early.
  struct Interruption {
    size_t after_writes = std::numeric_limits<size_t>::max();
    // The last write takes effect, but the operator learns so only from its watch.
    bool loses_answer = false;
  };

  // Changes to it count from the next pass.
  nlohmann::json& spec() {
    intent_.reset();
    return world_.spec();
  }

  [[nodiscard]] const PodMap& pods() const { return pods_; }
  [[nodiscard]] const PodMap& view() const { return view_; }
  [[nodiscard]] int unheard_creations() const { return unheard_creations_; }
  [[nodiscard]] const World& world() const { return world_; }

  const Intent& intent() {
    if (!intent_) {
      intent_ = world_.Resolve();
    }
    return *intent_;
  }

  // For prefill and decode together.
  void LimitPods(int most) { most_pods_ = most; }

  void Wait(std::chrono::seconds time) { world_.now += time; }

  Plan Pass() { return Pass(Interruption()); }

  Plan Pass(const Interruption& interruption) {
    Observed observed = surroundings_;
    for (const auto& entry : view_) {
      observed.pods.push_back(entry.second);
    }
    Plan plan = PlanActions(intent(), observed, {}, world_.now);
    const size_t writes = std::min(plan.actions.size(), interruption.after_writes);
    bool changes_surroundings = false;
    for (size_t index = 0; index < writes; ++index) {
      const Action& action = plan.actions[index];
      if (action.resource == kube::kPods) {
        WritePod(action, !interruption.loses_answer || index + 1 < writes);
        continue;
      }
      world_.Apply(action);
      changes_surroundings = true;
      if (action.resource == kube::kConfigMaps) {
        intent_.reset();
      }
    }
    if (changes_surroundings) {
      surroundings_ = world_.Observe();
    }
    return plan;
  }

  // The watch delivers that many changes.
  void Hear(size_t changes = std::numeric_limits<size_t>::max()) {
    for (; changes > 0 && !unheard_.empty(); --changes) {
      const Change& change = unheard_.front();
      if (change.pod) {
        view_[change.name] = *change.pod;
      } else {
        view_.erase(change.name);
      }
      unheard_.pop_front();
    }
    if (unheard_.empty()) {
      unheard_creations_ = 0;
    }
  }

  template <typename Edit>
  void ChangePod(const std::string& name, const Edit& edit) {
    edit(pods_.at(name));
    unheard_.push_back({name, pods_.at(name)});
  }

  void Remove(const std::string& name) {
    pods_.erase(name);
    unheard_.push_back({name, std::nullopt});
  }

  void Evict(const std::string& name) {
    ChangePod(name, [&](ObservedPod& pod) {
      pod.disrupted = true;
      MarkDeleted(pod);
    });
  }

  void Start(const Group& group) {
    if (!group.whole || !group.sound || group.ready) {
      return;
    }
    const bool fits = Fits(group);
    for (const std::string& name : group.pods) {
      ChangePod(name, [&](ObservedPod& pod) {
        pod.scheduled = fits;
        if (!fits) {
          pod.problem = Problem{Reason::kUnschedulable, "no node fits"};
        } else if (broken_.contains(pod.meta.uid)) {
          pod.problem = Problem{Reason::kImagePullFailed, "no such image"};
        } else {
          pod.problem.reset();
          pod.ready_since = pod.ready_since.value_or(world_.now);
          // An agent that has been ready has seen all its peers.
          pod.report =
              std::make_shared<const AgentReport>(AgentReport{.state = api::AgentState::kReady});
        }
      });
    }
  }

  void StartAll() {
    for (const auto& entry : GroupsOf(pods_)) {
      Start(entry.second);
    }
  }

  // Pods on silent nodes stay.
  void FinishDrains() {
    for (const auto& [name, pod] : PodMap(pods_)) {
      if (pod.meta.deleting && !pod.node_lost_since) {
        Remove(name);
      }
    }
  }

  // All that was under way ends well, and the operator acts on it. Returns whether it did anything.
  bool Round() {
    FinishDrains();
    StartAll();
    Wait(kHandoverDelay);
    Hear();
    return !Pass().actions.empty();
  }

  // Returns whether the operator fell silent.
  [[nodiscard]] bool Settle() {
    for (int round = 0; round < 100; ++round) {
      if (!Round()) {
        return true;
      }
    }
    return false;
  }

 private:
  struct Change {
    std::string name;
    // Nothing once it is gone.
    std::optional<ObservedPod> pod;
  };

  void MarkDeleted(ObservedPod& pod) const {
    pod.meta.deleting = true;
    pod.deletion_deadline = pod.deletion_deadline.value_or(world_.now + World::kGracePeriod);
  }

  [[nodiscard]] bool Fits(const Group& group) const {
    const ObservedPod& leader = pods_.at(group.pods.front());
    const auto placed = std::ranges::count_if(pods_, [](const auto& entry) {
      return entry.second.scheduled && !entry.second.IsRouter();
    });
    const bool has_room = group.role == "router" || placed + std::ssize(group.pods) <= most_pods_;
    return leader.scheduled || (has_room && !unplaceable_.contains(leader.meta.uid));
  }

  void Create(const Action& action) {
    ObservedPod pod = ObservePod(action.body);
    pod.meta.uid = "pod-" + std::to_string(++world_.objects_made);
    pod.created = world_.now;
    for (const std::string& config_map : pod.config_maps) {
      EXPECT_TRUE(world_.objects[kube::kConfigMaps.plural].contains(config_map)) << config_map;
    }
    const std::string text = action.body.dump();
    if (text.find("broken") != std::string::npos) {
      broken_.insert(pod.meta.uid);
    }
    if (text.find("nowhere") != std::string::npos) {
      unplaceable_.insert(pod.meta.uid);
    }
    pods_[action.target.key.name] = pod;
    unheard_.push_back({action.target.key.name, std::move(pod)});
  }

  // As with the operator's caches, an answer shows at once, and no older change undoes it.
  void WritePod(const Action& action, bool is_answered) {
    ASSERT_NE(action.verb, Verb::kPatch) << action.body;
    const std::string& name = action.target.key.name;
    const auto existing = pods_.find(name);
    if (action.verb == Verb::kCreate && existing == pods_.end()) {
      Create(action);
      unheard_creations_ += is_answered ? 0 : 1;
    } else if (existing != pods_.end() && existing->second.meta.uid == action.target.uid) {
      ChangePod(name, [&](ObservedPod& pod) { MarkDeleted(pod); });
    }
    if (!is_answered) {
      return;
    }
    if (action.verb == Verb::kCreate) {
      std::erase_if(unheard_, [&](const Change& change) { return change.name == name; });
      view_[name] = pods_.at(name);
      return;
    }
    view_.at(name).meta.deleting = true;
    for (Change& change : unheard_) {
      if (change.pod && change.pod->meta.uid == action.target.uid) {
        change.pod->meta.deleting = true;
      }
    }
  }

  // Holds all objects but the pods.
  World world_;
  Observed surroundings_;
  std::optional<Intent> intent_;
  PodMap pods_;
  std::set<std::string> broken_;
  std::set<std::string> unplaceable_;
  int most_pods_ = std::numeric_limits<int>::max();
  PodMap view_;
  std::deque<Change> unheard_;
  int unheard_creations_ = 0;
};

}  // namespace tandem::plan::testing
