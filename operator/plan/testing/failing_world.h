#pragma once

#include <string>
#include <vector>

#include "operator/plan/testing/world.h"

namespace tandem::plan::testing {

// A serving deployment whose decode instance has two groups of two ranks, one group in each pod.
struct FailingWorld : World {
  FailingWorld() {
    spec()["decode"] = {{"parallelism", {{"dp", 2}, {"tp", 2}}}, {"podsPerReplica", 2}};
    Settle();
    Publish();
  }

  Json& Member(int member) { return Pod(api::Role::kDecode, 0, member); }
  std::string NameOf(int member) { return Member(member)["metadata"]["name"]; }
  std::string UidOf(int member) { return Member(member)["metadata"]["uid"]; }
  Json& status() { return deployment["status"]; }

  // The leader's.
  AgentReport& Report() {
    const AgentReport calm = {.run = UidOf(0), .state = api::AgentState::kReady, .ready_ranks = 4};
    return reports.try_emplace(UidOf(0), calm).first->second;
  }

  // The leader notices that rank 3, in the follower, has failed.
  api::AgentFailure& FailRank(const std::string& reason = "Exited") {
    std::vector<api::AgentFailure>& failures = Report().failures;
    failures.push_back({.id = std::ssize(failures) + 1,
                        .time = kube::FormatTime(now),
                        .reason = reason,
                        .message = "it is gone",
                        .ranks = {3},
                        .pod = 1});
    return failures.back();
  }

  void GiveUp() {
    FailRank().exit_code = 7;
    Report().state = api::AgentState::kFailed;
    Report().given_up = "too many restarts";
  }

  // The pod's agent has just ended, after a life of `lived`, and does not run again yet.
  void EndAgent(int member, int exit_code, int restarts = 0, std::chrono::seconds lived = {}) {
    const Json exit = {{"exitCode", exit_code},
                       {"startedAt", kube::FormatTime(now - lived)},
                       {"finishedAt", kube::FormatTime(now)}};
    const Json engine = {
        {"name", "engine"}, {"restartCount", restarts}, {"state", {{"terminated", exit}}}};
    Member(member)["status"] = {{"containerStatuses", Json::array({engine})}};
  }

  void RestartAgent(int member) {
    Json& engine = Member(member)["status"]["containerStatuses"][0];
    engine["lastState"] = std::exchange(engine["state"], {{"running", Json::object()}});
  }

  // As the node controller does it.
  void LoseNodeOf(int member) {
    Member(member)["status"] = Json::parse(R"({
      "conditions": [{"type": "Ready", "status": "False"},
                     {"type": "ContainersReady", "status": "True"}],
      "containerStatuses": [{"name": "engine", "ready": true, "state": {"running": {}}}]})");
    Member(member)["status"]["conditions"][0]["lastTransitionTime"] = kube::FormatTime(now);
  }

  // Publishes, and returns the messages of the events that have this reason.
  std::vector<std::string> Events(std::string_view reason) {
    std::vector<std::string> messages;
    for (const Announcement& announcement : Publish().announcements) {
      if (announcement.reason == reason) {
        messages.push_back(announcement.message);
      }
    }
    return messages;
  }

  std::string ReadyMessage() { return FindCondition(status(), "Ready")["message"]; }
};

}  // namespace tandem::plan::testing
