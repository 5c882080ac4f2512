// Random histories of edits, failures, interrupted passes and stale views.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "operator/plan/testing/simulator.h"

namespace tandem::plan::testing {
namespace {

using nlohmann::json;

constexpr int kSteps = 120;
constexpr std::array<const char*, 3> kRoleNames = {"prefill", "decode", "router"};

// Set TANDEM_SEEDS for a longer search.
int SeedCount() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  const char* asked = std::getenv("TANDEM_SEEDS");
  return asked == nullptr ? 60 : std::stoi(asked);
}

int CountSound(const PodMap& pods, const std::string& role) {
  return static_cast<int>(std::ranges::count_if(GroupsOf(pods), [&](const auto& entry) {
    return entry.second.role == role && entry.second.sound && entry.second.whole;
  }));
}

class History {
 public:
  explicit History(int seed) : random_(seed) {
    for (const char* role : kRoleNames) {
      replicas_[role] = 1 + Below(role == std::string("router") ? 2 : 4);
    }
    ChoosePolicy();
    WriteSpec();
  }

  void Run() {
    Settle();
    for (int step = 0; step < kSteps && !::testing::Test::HasFailure(); ++step) {
      Happen();
      simulator_.Hear(Below(3) == 0 ? Below(3) : 1000);
      CheckedPass(Below(6) == 0 ? Simulator::Interruption{static_cast<size_t>(Below(5)), Flip()}
                                : Simulator::Interruption());
    }
    log_ += "settle as it is\n";
    Settle();

    log_ += "mend the spec\n";
    image_ = "final";
    tweaks_.clear();
    paused_ = false;
    partition_ = 0;
    WriteSpec();
    Settle();
    simulator_.Wait(kPlacementPatience);
    Settle();
    RemoveDeadNodes();
    Settle();
    ExpectTheEndOfAFreshStart();
    simulator_.Wait(std::chrono::hours(24));
    const Plan later = simulator_.Pass();
    EXPECT_THAT(later.actions, ::testing::IsEmpty());
    // Only the certificates' renewal is left to wait for.
    EXPECT_GT(later.review_at, simulator_.world().now + kRenewalPeriod / 2);
  }

  [[nodiscard]] const std::string& log() const { return log_; }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool Flip() { return Below(2) == 0; }
  std::string Variant() { return std::array{"a", "b", "c", "broken", "nowhere"}.at(Below(5)); }

  void ChoosePolicy() {
    surge_ = Below(3);
    unavailable_ = std::max(Below(3), surge_ == 0 ? 1 : 0);
  }

  void WriteSpec() {
    json& spec = simulator_.spec();
    spec["image"] = image_;
    for (const char* role : {"prefill", "decode"}) {
      spec[role] = {{"env", {{{"name", "TWEAK"}, {"value", tweaks_[role]}}}}};
    }
    spec["decode"].update({{"parallelism", {{"tp", 2}}}, {"podsPerReplica", decode_pods_}});
    spec["router"]["template"]["metadata"]["labels"]["tweak"] = tweaks_["router"];
    for (const char* role : kRoleNames) {
      spec[role]["replicas"] = replicas_[role];
    }
    spec["rollout"] = {{"maxSurge", surge_},
                       {"maxUnavailable", unavailable_},
                       {"partition", partition_},
                       {"paused", paused_}};
    log_ += fmt::format("spec: {} {}/{}/{} x{} replicas {}/{}/{} {}\n", image_, tweaks_["prefill"],
                        tweaks_["decode"], tweaks_["router"], decode_pods_, replicas_["prefill"],
                        replicas_["decode"], replicas_["router"], spec["rollout"].dump());
  }

  void Edit() {
    const char* role = kRoleNames.at(Below(3));
    switch (Below(10)) {
      case 0:
        tweaks_[role] = Variant();
        break;
      case 1:
        decode_pods_ = 1 + Below(2);
        break;
      case 2:
      case 3:
        replicas_[role] = Below(10) == 0 ? 0 : 1 + Below(5);
        break;
      case 4:
        ChoosePolicy();
        break;
      case 5:
        partition_ = Flip() ? 0 : Below(4);
        break;
      case 6:
        paused_ = !paused_ && Flip();
        break;
      default:
        image_ = Variant();
    }
    WriteSpec();
  }

  void Fail(const std::string& name) {
    const int kind = Below(5);
    log_ += fmt::format("{} {}\n",
                        std::array{"evict", "remove", "fail", "silence", "unready"}.at(kind), name);
    if (kind == 0) {
      simulator_.Evict(name);
    } else if (kind == 1) {
      simulator_.Remove(name);
    } else {
      simulator_.ChangePod(name, [&](ObservedPod& pod) {
        pod.ready_since.reset();
        pod.finished = pod.finished || kind == 2;
        if (kind == 3) {
          pod.node_lost_since = simulator_.world().now;
        }
      });
    }
  }

  void Happen() {
    const std::map<std::string, Group> groups = GroupsOf(simulator_.pods());
    const int draw = Below(20);
    if (draw < 3 || groups.empty()) {
      Edit();
    } else if (draw < 5) {
      const Group& group = std::next(groups.begin(), Below(groups.size()))->second;
      Fail(group.pods.at(Below(group.pods.size())));
    } else if (draw < 10) {
      log_ += "wait\n";
      simulator_.Wait(kHandoverDelay);
    } else if (draw < 13) {
      log_ += "drains end\n";
      simulator_.FinishDrains();
    } else {
      for (const auto& [name, group] : groups) {
        if (!group.ready && Flip()) {
          log_ += "start " + name + "\n";
          simulator_.Start(group);
        }
      }
    }
  }

  int Ceiling(const std::string& role) {
    return replicas_[role] + (role == "router" ? std::max(surge_, 1) : surge_);
  }

  int Floor(const std::string& role) {
    if (role == "router") {
      return replicas_[role];
    }
    // The only instance of the other role can be replaced without surge only by an outage.
    const bool partner_must_stop = Ceiling(role == "prefill" ? "decode" : "prefill") == 1;
    return partner_must_stop ? 0 : replicas_[role] - unavailable_;
  }

  // Ready instances that have a ready partner of their revision, if they need one.
  int CountServing(const PodMap& pods, const std::string& role) {
    const std::map<std::string, Group> groups = GroupsOf(pods);
    std::set<std::string> partnered;
    for (const auto& [name, group] : groups) {
      if (group.ready && group.role != role) {
        partnered.insert(group.revision);
      }
    }
    const bool needs_none = role == "router" || replicas_["prefill"] * replicas_["decode"] == 0;
    return static_cast<int>(std::ranges::count_if(groups, [&](const auto& entry) {
      const Group& group = entry.second;
      return group.role == role && group.ready &&
             (needs_none || partnered.contains(group.revision));
    }));
  }

  // Surge is judged by what the server holds, and availability by what the operator has heard:
  // no one can allow for a failure before that.
  void CheckedPass(const Simulator::Interruption& interruption) {
    const PodMap held = simulator_.pods();
    PodMap heard = simulator_.view();
    std::map<std::string, int> serving;
    for (const char* role : kRoleNames) {
      serving[role] = CountServing(heard, role);
    }
    const Plan plan = simulator_.Pass(interruption);
    for (size_t index = 0; index < std::min(plan.actions.size(), interruption.after_writes);
         ++index) {
      const Action& action = plan.actions[index];
      if (action.resource == kube::kPods) {
        const bool creates = action.verb == Verb::kCreate;
        log_ += fmt::format("  {} {}\n", creates ? "create" : "delete", action.target.key.name);
        heard.erase(action.target.key.name);
      }
    }
    for (const char* role : kRoleNames) {
      EXPECT_GE(CountServing(heard, role), std::min(serving[role], Floor(role))) << role;
      EXPECT_LE(CountSound(simulator_.pods(), role),
                std::max(CountBegun(held, role), Ceiling(role) + simulator_.unheard_creations()))
          << role;
    }
  }

  // An interrupted pass may leave an instance to be completed after the bounds have changed.
  static int CountBegun(const PodMap& pods, const std::string& role) {
    return static_cast<int>(std::ranges::count_if(GroupsOf(pods), [&](const auto& entry) {
      return entry.second.role == role && entry.second.sound;
    }));
  }

  void RemoveDeadNodes() {
    for (const auto& [name, pod] : PodMap(simulator_.pods())) {
      if (pod.node_lost_since) {
        EXPECT_TRUE(pod.meta.deleting) << name;
        simulator_.Remove(name);
      }
    }
  }

  void Settle() {
    for (int round = 0; round < 100; ++round) {
      simulator_.FinishDrains();
      simulator_.StartAll();
      simulator_.Wait(kHandoverDelay);
      simulator_.Hear();
      if (simulator_.Pass({.after_writes = 0}).actions.empty()) {
        return;
      }
      log_ += "round\n";
      CheckedPass({});
    }
    ADD_FAILURE() << "the operator never fell silent";
  }

  // Pods by template and member, since indexes and lives depend on the past; other objects by name.
  static std::multiset<std::string> Contents(const Simulator& simulator) {
    std::multiset<std::string> contents;
    for (const auto& [name, pod] : simulator.pods()) {
      contents.insert(fmt::format("{} {}", pod.Label(render::kTemplateHashLabel), pod.Member()));
    }
    for (const auto& [plural, named] : simulator.world().objects) {
      for (const auto& [name, object] : named) {
        contents.insert(name + " " + kube::At(object, {"spec"}).dump());
      }
    }
    return contents;
  }

  void ExpectTheEndOfAFreshStart() {
    Simulator fresh;
    fresh.spec() = simulator_.spec();
    ASSERT_TRUE(fresh.Settle());
    EXPECT_THAT(Contents(simulator_), ::testing::ContainerEq(Contents(fresh)));
  }

  std::mt19937 random_;
  Simulator simulator_;
  std::string log_;
  std::string image_ = "a";
  std::map<std::string, std::string> tweaks_;
  std::map<std::string, int> replicas_;
  int decode_pods_ = 2;
  int surge_ = 1;
  int unavailable_ = 0;
  int partition_ = 0;
  bool paused_ = false;
};

TEST(RolloutProperty, EveryPassKeepsTheBoundsAndEveryHistoryEndsLikeAFreshStart) {
  // First those that once found a fault.
  std::vector<int> seeds = {102, 714, 1123};
  for (int seed = 0; seed < SeedCount(); ++seed) {
    seeds.push_back(seed);
  }
  for (const int seed : seeds) {
    History history(seed);
    history.Run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ":\n" << history.log();
  }
}

}  // namespace
}  // namespace tandem::plan::testing
