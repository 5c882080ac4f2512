#include "operator/reconcile/leader_poller.h"

#include <gmock/gmock.h>

#include "operator/kube/testing/scripted_server.h"
#include "operator/render/labels.h"

namespace tandem::reconcile {
namespace {

using api::AgentState;

plan::ObservedPod RunningLeader() {
  return {.meta = {.key = {"space", "chat-0"}, .uid = "u1", .resource_version = "1"},
          .labels = {{std::string(render::kLeaderLabel), "true"}},
          .agent_started = true,
          .agent_running = true};
}

class LeaderPollerTest : public ::testing::Test {
 protected:
  // Changes the pod, so that it is due, and has it answer.
  AgentState StateAfter(const kube::testing::Answer& answer) {
    pods_[0].meta.resource_version += "1";
    poller_.Follow(deployment_, pods_);
    server_.answers = {answer};
    EXPECT_TRUE(poller_.TryAsk());
    EXPECT_TRUE(poller_.Follow(deployment_, pods_));
    return pods_[0].report ? pods_[0].report->state : AgentState::kUnknown;
  }

  bool TakeNews() {
    const bool queued = queue_.TryTake().has_value();
    queue_.Succeed(deployment_);
    return queued;
  }

  const kube::ObjectKey deployment_ = {"space", "chat"};
  const kube::testing::Answer failed_ = {
      R"({"instance": "chat-0", "state": "Failed", "failures": [{"id": 1}]})"};
  std::vector<plan::ObservedPod> pods_ = {RunningLeader()};
  kube::testing::ScriptedServer server_;
  kube::Client client_ = server_.MakeClient();
  runtime::WorkQueue queue_;
  LeaderPoller poller_{client_, queue_};
};

TEST_F(LeaderPollerTest, OnlyNewsQueuesTheDeployment) {
  EXPECT_EQ(StateAfter(failed_), AgentState::kFailed);
  EXPECT_TRUE(TakeNews());
  StateAfter(failed_);
  EXPECT_FALSE(TakeNews());
}

TEST_F(LeaderPollerTest, AsksOnlyLeadersThatRun) {
  pods_ = {RunningLeader(), RunningLeader()};
  pods_[0].agent_running = false;
  pods_[1].meta.uid = "follower";
  pods_[1].labels.clear();
  EXPECT_TRUE(poller_.Follow(deployment_, pods_));
  EXPECT_FALSE(poller_.TryAsk());

  pods_[0].agent_running = true;
  poller_.Follow(deployment_, pods_);
  poller_.Forget(deployment_);
  EXPECT_FALSE(poller_.TryAsk());
}

TEST_F(LeaderPollerTest, ASilentLeadersStateLapsesButNotItsFailures) {
  StateAfter(failed_);
  EXPECT_EQ(StateAfter({"", 503}), AgentState::kFailed);
  EXPECT_EQ(StateAfter({"<html>"}), AgentState::kFailed);
  EXPECT_EQ(StateAfter({R"({"instance": "other", "state": "Ready"})"}), AgentState::kUnknown);
  EXPECT_EQ(pods_[0].report->failures.size(), 1);
}

TEST_F(LeaderPollerTest, NeitherANewAgentNorANewPodInheritsAState) {
  StateAfter(failed_);
  ++pods_[0].agent_restarts;
  poller_.Follow(deployment_, pods_);
  EXPECT_EQ(pods_[0].report->state, AgentState::kUnknown);

  StateAfter(failed_);
  pods_[0].meta.uid = "u2";
  poller_.Follow(deployment_, pods_);
  EXPECT_EQ(pods_[0].report, nullptr);
}

}  // namespace
}  // namespace tandem::reconcile
