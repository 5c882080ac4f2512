#include "operator/plan/status.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;
using ::testing::HasSubstr;

class StatusTest : public ::testing::Test, protected testing::World {
 protected:
  void SetUp() override { Pass(); }

  [[nodiscard]] std::string Message() const {
    return FindCondition(deployment["status"], "Ready")["message"];
  }

  // Gives the decode pod one container with this status.
  StatusPlan Report(const char* list, json container, const char* name) {
    container["name"] = name;
    Pod(Role::kDecode)["status"] = {{list, json::array({container})}};
    return Publish();
  }
};

json Exit(int code, const std::string& message) {
  return {{"terminated", {{"exitCode", code}, {"message", message}}}};
}

json Waiting(const std::string& reason, const std::string& message) {
  return {{"waiting", {{"reason", reason}, {"message", message}}}};
}

TEST_F(StatusTest, ReadyWaitsForTheRouterAndThenStaysAsItIs) {
  MakeReady(Pod(Role::kPrefill));
  MakeReady(Pod(Role::kDecode));
  Publish();
  EXPECT_EQ(Verdict("Ready"), "False Starting");
  EXPECT_EQ(Verdict("Progressing"), "True Starting");
  EXPECT_EQ(Message(), "0 of 1 router pods are ready");

  MakeReady(Pod(Role::kRouter));
  EXPECT_EQ(Publish().announcements.size(), 2);
  EXPECT_EQ(Verdict("Ready"), "True AllReady");

  now += std::chrono::hours(1);
  deployment["status"]["conditions"].push_back({{"type", "SomeoneElses"}});
  const StatusPlan again = Publish();
  EXPECT_FALSE(again.changed);
  EXPECT_TRUE(again.announcements.empty());
}

TEST_F(StatusTest, DuringAnEditItIsAvailableButNotReady) {
  Settle();
  spec()["maxSeqLen"] = 512;
  Pass();
  EXPECT_EQ(Publish().status["decode"], json({{"desiredReplicas", 1},
                                              {"replicas", 2},
                                              {"readyReplicas", 1},
                                              {"updatedReplicas", 1},
                                              {"ranks", 2},
                                              {"readyRanks", 1}}));
  EXPECT_EQ(Verdict("Ready"), "False RollingOut");
  EXPECT_EQ(Verdict("Available"), "True Serving");
}

TEST_F(StatusTest, PodsOfDifferentRevisionsDoNotMakeItAvailable) {
  Settle();
  Pod(Role::kDecode).erase("status");
  spec()["maxSeqLen"] = 512;
  const render::RoleRendering decode = Render().decode;
  MakeReady(pods()[render::PodName(decode, 0)] = render::MakePod(decode, 0));
  Publish();
  EXPECT_EQ(Verdict("Available"), "False RollingOut");
}

TEST_F(StatusTest, AtZeroReplicasItIsReadyButNotAvailable) {
  spec()["decode"]["replicas"] = 0;
  Settle();
  Publish();
  EXPECT_EQ(Verdict("Ready"), "True ScaledToZero");
  EXPECT_EQ(Verdict("Available"), "False ScaledToZero");
}

TEST_F(StatusTest, ABadModelReadsTheSameThroughRestarts) {
  const json exit = Exit(3, "a.gguf is truncated\n");
  for (const auto& [list, name] : {std::pair("containerStatuses", "engine"),
                                   std::pair("initContainerStatuses", "prepare-model")}) {
    Report(list, {{"state", exit}}, name);
    EXPECT_EQ(Verdict("Ready"), "False ModelUnavailable");
    EXPECT_THAT(Message(), ::testing::EndsWith("a.gguf is truncated"));
    for (const json& state : {Waiting("CrashLoopBackOff", "10s"), json({{"running", {}}}), exit}) {
      EXPECT_FALSE(Report(list, {{"state", state}, {"lastState", exit}}, name).changed);
    }
  }
  Report("initContainerStatuses", {{"state", Exit(0, "")}, {"lastState", exit}}, "prepare-model");
  EXPECT_EQ(Verdict("Ready"), "False Starting");
}

TEST_F(StatusTest, AnAgentThatCannotTellItsDevicesSaysSo) {
  Report("containerStatuses", {{"state", Exit(4, "the annotation lists no device")}}, "engine");
  EXPECT_EQ(Verdict("Ready"), "False DevicesUnknown");
  EXPECT_THAT(Message(), HasSubstr("no usable list of its devices"));
  EXPECT_THAT(Message(), ::testing::EndsWith("the annotation lists no device"));
  Report("containerStatuses", {{"state", Exit(4, "")}}, "sidecar");
  EXPECT_EQ(Verdict("Ready"), "False ContainerFailed");
}

TEST_F(StatusTest, OtherExitsAreNotBlamedOnTheModel) {
  Report("containerStatuses", {{"state", Exit(3, "")}}, "sidecar");
  EXPECT_EQ(Verdict("Ready"), "False ContainerFailed");
  Report("containerStatuses", {{"state", Exit(1, std::string(50000, 'x') + "cause")}}, "engine");
  EXPECT_THAT(Message(), HasSubstr("container engine exited with status 1: ...x"));
  EXPECT_THAT(Message(), ::testing::EndsWith("cause"));
}

TEST_F(StatusTest, AFailingPullReadsTheSameDuringBackOff) {
  Report("containerStatuses", {{"state", Waiting("ErrImagePull", "no such tag")}}, "engine");
  EXPECT_EQ(Verdict("Ready"), "False ImagePullFailed");
  const json backing_off =
      Waiting("ImagePullBackOff", "Back-off pulling image \"a\": ErrImagePull: no such tag");
  EXPECT_FALSE(Report("containerStatuses", {{"state", backing_off}}, "engine").changed);
}

TEST_F(StatusTest, AMissingModelClaimOutranksAFullCluster) {
  const auto unschedulable = [](const char* message) {
    const json condition = {{"type", "PodScheduled"}, {"status", "False"}, {"message", message}};
    return json({{"conditions", json::array({condition})}});
  };
  Pod(Role::kPrefill)["status"] = unschedulable("Insufficient cpu");
  EXPECT_TRUE(Publish().announcements.at(0).warning);
  EXPECT_EQ(Verdict("Ready"), "False Unschedulable");
  Pod(Role::kDecode)["status"] = unschedulable("persistentvolumeclaim \"weights\" not found");
  Publish();
  EXPECT_EQ(Verdict("Ready"), "False ModelUnavailable");
}

TEST_F(StatusTest, ARefusedSpecKeepsTheAddressAndTheAvailability) {
  Settle();
  const json before = Publish().status;
  deployment["status"] = PlanRefusedStatus(deployment, "spec.x: wrong", Observe(), now).status;
  EXPECT_EQ(Verdict("Accepted"), "False InvalidSpec");
  EXPECT_EQ(Verdict("Ready"), "False InvalidSpec");
  EXPECT_EQ(FindCondition(deployment["status"], "Available"), FindCondition(before, "Available"));
  EXPECT_EQ(deployment["status"]["url"], before["url"]);
}

TEST_F(StatusTest, OldInstancesCountTheRanksThatTheyWereMadeWith) {
  spec()["decode"] = {{"parallelism", {{"dp", 6}}}, {"podsPerReplica", 2}};
  Settle();
  spec()["decode"] = {{"parallelism", {{"tp", 4}}}, {"podsPerReplica", 2}};
  Pass();
  MakeReady(Pod(Role::kDecode));
  const json status = Publish().status;
  EXPECT_EQ(status["decode"]["ranks"], 10);
  EXPECT_EQ(status["decode"]["readyRanks"], 6);
  EXPECT_FALSE(status["router"].contains("ranks"));
}

TEST_F(StatusTest, ALeaderThatGaveUpWaitingIsNotBlamed) {
  spec()["decode"] = {{"parallelism", {{"tp", 2}}}, {"podsPerReplica", 2}};
  Settle();
  const std::string follower = Pod(Role::kDecode, 0, 1)["metadata"]["name"];
  const auto with_follower = [&](const json& status) {
    Pod(Role::kDecode, 0, 1)["status"] = status;
    Report("containerStatuses", {{"state", Exit(1, "pod 1 did not come")}}, "engine");
    return Verdict("Ready") + ": " + Message();
  };
  const auto one = [](const char* list, const char* name, const json& state) {
    return json({{list, json::array({{{"name", name}, {"state", state}}})}});
  };
  const json unschedulable = {{"type", "PodScheduled"}, {"status", "False"}, {"message", "full"}};
  EXPECT_EQ(with_follower({{"conditions", json::array({unschedulable})}}),
            "False Unschedulable: pod " + follower + ": cannot be scheduled: full");
  EXPECT_THAT(
      with_follower(one("initContainerStatuses", "prepare-model", {{"running", json::object()}})),
      HasSubstr("waits for pod " + follower + ", which is running prepare-model"));
  EXPECT_THAT(with_follower(one("initContainerStatuses", "prepare-model", Exit(3, "no file"))),
              HasSubstr("ModelUnavailable: pod " + follower));
  EXPECT_THAT(with_follower(one("containerStatuses", "engine", Exit(137, ""))),
              HasSubstr("ContainerFailed: pod " + follower));
  EXPECT_THAT(with_follower(one("containerStatuses", "engine", Exit(1, "the leader left"))),
              HasSubstr("pod 1 did not come"));
}

TEST_F(StatusTest, AStallIsToldOnceAndEndsWithTheNextProgress) {
  spec()["rollout"]["progressDeadlineSeconds"] = 60;
  Settle();
  spec()["maxSeqLen"] = 512;
  Pass();
  const StatusPlan waiting = Publish();
  ASSERT_EQ(waiting.review_at, now + std::chrono::seconds(60));
  now = *waiting.review_at;
  EXPECT_EQ(Publish().announcements.size(), 1);
  EXPECT_EQ(Verdict("Progressing"), "False ProgressDeadlineExceeded");
  EXPECT_EQ(Verdict("Available"), "True Serving");
  EXPECT_FALSE(Publish().changed);

  MakeReady(Pod(Role::kDecode));
  Publish();
  EXPECT_EQ(Verdict("Progressing"), "True RollingOut");
}

TEST_F(StatusTest, NeitherAPauseNorAPartitionIsAStall) {
  spec()["decode"]["replicas"] = 3;
  Settle();
  spec()["rollout"] = {{"paused", true}, {"partition", 1}};
  spec()["decode"]["config"]["threads"] = 3;
  Settle();
  now += std::chrono::hours(24);
  Publish();
  EXPECT_EQ(Verdict("Progressing"), "False Paused");

  spec()["rollout"]["paused"] = false;
  Settle();
  now += std::chrono::hours(24);
  EXPECT_EQ(Publish().status["decode"]["updatedReplicas"], 2);
  EXPECT_EQ(Verdict("Ready"), "True Partitioned");
}

TEST_F(StatusTest, AMissingKindMattersOnlyToTheFeatureThatNeedsIt) {
  serves_scalers = false;
  serves_pod_groups = false;
  Settle();
  Publish();
  EXPECT_EQ(Verdict("Ready"), "True AllReady");

  spec()["decode"].erase("replicas");
  Settle();
  Publish();
  EXPECT_EQ(Verdict("Ready"), "False ScalerUnavailable");

  spec()["placement"]["gang"] = "Volcano";
  Settle();
  Publish();
  EXPECT_EQ(Verdict("Ready"), "False GangUnavailable");
  EXPECT_EQ(Verdict("Available"), "True Serving");
}

TEST(DiagnoseWarningsTest, PrefersTheModelsVolumeAndIgnoresSchedulingAndProbes) {
  const json scheduling = {{"reason", "FailedScheduling"}, {"message", "full"}};
  const json network = {{"reason", "FailedCreatePodSandBox"}, {"message", "no address"}};
  const json mount = {{"reason", "FailedMount"}, {"message", "for volume \"tandem-model\""}};
  const nlohmann::json probe = {{"reason", "Unhealthy"}, {"message", "Readiness probe failed"}};
  EXPECT_EQ(DiagnoseWarnings({scheduling, probe}), std::nullopt);
  EXPECT_EQ(DiagnoseWarnings({scheduling, network})->message, "FailedCreatePodSandBox: no address");
  EXPECT_EQ(DiagnoseWarnings({network, mount, network})->reason, Reason::kModelUnavailable);
}

}  // namespace
}  // namespace tandem::plan
