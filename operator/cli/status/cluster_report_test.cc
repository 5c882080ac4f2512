#include "operator/cli/status/cluster_report.h"

#include <gmock/gmock.h>

#include "operator/cli/status/report_json.h"
#include "operator/cli/status/report_text.h"
#include "operator/cli/status/testing/reports.h"
#include "operator/render/labels.h"

namespace tandem::cli {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

json Chat() {
  return json::parse(R"({
    "metadata": {"name": "chat", "namespace": "team", "uid": "u1", "generation": 1},
    "spec": {"prefill": {"replicas": 1}},
    "status": {"observedGeneration": 1}})");
}

// Of an instance of `members` pods. It is ready.
plan::ObservedPod Pod(const std::string& name, std::string_view role, int life, int members = 1) {
  json pod = json::parse(R"({
    "metadata": {"ownerReferences": [{"name": "chat", "uid": "u1", "controller": true}]},
    "spec": {"nodeName": "node"},
    "status": {"conditions": [{"type": "Ready", "status": "True"}]}})");
  pod["metadata"]["name"] = name;
  json& labels = pod["metadata"]["labels"];
  labels[render::kRoleLabel] = role;
  labels[render::kLifeLabel] = std::to_string(life);
  labels[render::kMembersLabel] = std::to_string(members);
  labels[render::kMemberLabel] = members > 1 ? name.substr(name.size() - 1) : "0";
  return plan::ObservePod(pod);
}

plan::ObservedPod Terminating(plan::ObservedPod pod) {
  pod.meta.deleting = true;
  return pod;
}

auto Called(const std::string& name) {
  return Field(&PodReport::name, name);
}

TEST(ClusterReport, KeepsTheLivesOfAnInstanceApart) {
  // The hash wraps around, so the later life comes first by name.
  const std::vector pods = {Pod("chat-decode-00000000-0-0", "decode", 1, 2),
                            Terminating(Pod("chat-decode-ffffffff-0-1", "decode", 0, 2))};
  const DeploymentReport report = ReportOnCluster(Chat(), pods);
  ASSERT_EQ(report.instances.size(), 1);
  const InstanceReport& instance = report.instances[0];
  EXPECT_THAT(instance.pods,
              ElementsAre(Called("chat-decode-00000000-0-0"), Called("chat-decode-00000000-0-1")));
  EXPECT_THAT(instance.former_pods, ElementsAre(Called("chat-decode-ffffffff-0-1")));
  EXPECT_THAT(FormatText({report}, {}), HasSubstr(R"(
chat-decode-ffffffff-0  Pending  1/2   ?      0
  now runs as chat-decode-00000000-0
  pod chat-decode-00000000-0-1: does not exist
  former pod chat-decode-ffffffff-0-1 on node node: is terminating
)"));
}

TEST(ClusterReport, AReplacedRouterDoesNotCount) {
  const std::vector pods = {Terminating(Pod("chat-router-00000001-0", "router", 0)),
                            Pod("chat-router-00000002-0", "router", 1)};
  EXPECT_THAT(FormatText({ReportOnCluster(Chat(), pods)}, {}), HasSubstr(R"(
router    Ready  1/1
  former pod chat-router-00000001-0 on node node: is terminating
)"));
}

TEST(ClusterReport, AnInstanceIsTerminatingAfterItsAgentHasEnded) {
  const std::vector pods = {Terminating(Pod("chat-decode-00000001-0", "decode", 0))};
  EXPECT_EQ(StateOf(ReportOnCluster(Chat(), pods).instances.at(0)), "Terminating");
}

TEST(ClusterReport, MarksTheInstancesOfAnEarlierSpec) {
  std::vector pods = {Pod("chat-decode-00000001-0", "decode", 0),
                      Pod("chat-decode-00000002-0", "decode", 0)};
  pods[0].labels.emplace(render::kTemplateHashLabel, "00000001");
  pods[1].labels.emplace(render::kTemplateHashLabel, "00000002");
  json chat = Chat();
  EXPECT_THAT(FormatText({ReportOnCluster(chat, pods)}, {}), Not(HasSubstr("(old)")));

  chat["status"]["templateHashes"]["decode"] = "00000002";
  EXPECT_THAT(FormatText({ReportOnCluster(chat, pods)}, {}), HasSubstr(R"(
chat-decode-00000001-0  Pending (old)  1/1   ?      0
chat-decode-00000002-0  Pending        1/1   ?      0
)"));
}

TEST(ClusterReport, AHoldNamesTheBudgetEvenAfterThatWasLowered) {
  json chat = Chat();
  chat["status"]["recoveries"] = json::parse(
      R"([{"instance": "chat-decode-00000001-0", "state": "Held", "replacements": 5}])");
  const auto held = [&] {
    return ReportOnCluster(chat, std::vector<plan::ObservedPod>()).instances.at(0).held;
  };
  EXPECT_EQ(held(), "maxReplacements (3) is used up");
  chat["spec"]["recovery"]["maxReplacements"] = 1;
  EXPECT_EQ(held(), "maxReplacements (1) is used up");
}

TEST(ClusterReport, ARefusedSpecIsNoRollout) {
  json chat = Chat();
  chat["status"].update(json::parse(R"({
    "decode": {"desiredReplicas": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 0},
    "conditions": [{"type": "Accepted", "status": "False", "reason": "InvalidSpec"}]})"));
  const Reports reports = {ReportOnCluster(chat, std::vector<plan::ObservedPod>())};
  EXPECT_THAT(FormatText(reports, {}), Not(HasSubstr("updated")));
}

TEST(ClusterReport, LeadersKnowOfALossBeforeTheOperator) {
  const auto shown = [](api::AgentState state, std::string_view ranks) {
    DeploymentReport report = {.name = "chat",
                               .namespace_name = "team",
                               .available = true,
                               .ready = true,
                               .roles = {{"decode", 1, 1, 1, 1}},
                               .instances = {testing::Instance("decode-0", state, ranks)}};
    BelieveLeaders(report);
    return FormatText({report}, {});
  };
  EXPECT_THAT(shown(api::AgentState::kReady, ".."),
              StartsWith("chat (namespace team): serving\n  ready of desired: decode 1/1"));
  EXPECT_THAT(shown(api::AgentState::kDegraded, ".X"),
              HasSubstr("serving, but not all is ready\n  ready of desired: decode 1/1"));
  EXPECT_THAT(shown(api::AgentState::kRecovering, "LL"),
              HasSubstr("NOT SERVING\n  ready of desired: decode 0/1"));
}

TEST(ClusterReport, ASilentLeaderIsNotReady) {
  DeploymentReport report = {.available = true, .ready = true, .instances = {{.name = "decode-0"}}};
  BelieveLeaders(report);
  EXPECT_TRUE(report.available);
  EXPECT_FALSE(report.ready);
}

TEST(ClusterReport, ARoutersFailureNamesNoRank) {
  json chat = Chat();
  chat["status"]["failures"] = json::parse(R"([
    {"instance": "chat-router-00000001-0", "time": "2025-01-01T00:00:00Z"},
    {"instance": "chat-decode-00000001-0", "rank": 0, "time": "2025-01-01T00:00:01Z"}])");
  const DeploymentReport report = ReportOnCluster(chat, std::vector<plan::ObservedPod>());
  EXPECT_TRUE(report.failures.at(0).cause.ranks.empty());
  EXPECT_THAT(report.failures.at(1).cause.ranks, ElementsAre(0));
}

TEST(ClusterReport, TellsTheLatestFailureOfARouterThatIsStillDown) {
  std::vector pods = {Pod("chat-router-00000001-0", "router", 0)};
  json chat = Chat();
  chat["status"]["failures"] = json::parse(R"([
    {"instance": "chat-router-00000001-0", "message": "evicted", "time": "2025-01-01T00:00:00Z"},
    {"instance": "chat-router-00000001-0", "message": "no memory", "time": "2025-01-01T00:01:00Z"}
  ])");
  EXPECT_THAT(FormatText({ReportOnCluster(chat, pods)}, {}), Not(HasSubstr("Latest failure")));
  pods[0].ready_since.reset();
  EXPECT_THAT(FormatText({ReportOnCluster(chat, pods)}, {}), HasSubstr("Latest failure"));
}

TEST(ClusterReport, TellsOfAStalledRolloutAndOfScalers) {
  json chat = Chat();
  chat["status"].update(json::parse(R"({
    "newerRendering": true,
    "prefill": {"desiredReplicas": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1},
    "decode": {"desiredReplicas": 4, "replicas": 5, "readyReplicas": 4, "updatedReplicas": 2},
    "conditions": [
      {"type": "Ready", "status": "False", "reason": "Unschedulable", "message": "full"},
      {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded",
       "message": "no progress for 9 s: full"}]})"));
  const Reports reports = {ReportOnCluster(chat, std::vector<plan::ObservedPod>())};
  EXPECT_THAT(FormatText(reports, {}), HasSubstr(R"(
  ready of desired: prefill 1/1, decode 4/4
  updated of desired: decode 2/4 (3 old)
  scaled through: pdscaler/chat-decode
  the operator has another rendering; change spec.rollout.refresh to roll it out
  Unschedulable: no progress for 9 s: full
)"));
  const json shown = json::parse(FormatJson(reports, JsonLayout::kOneLine))["deployments"][0];
  EXPECT_EQ(shown["newerRendering"], true);
  EXPECT_EQ(shown["roles"][1], json::parse(R"({"name": "decode", "desiredReplicas": 4,
    "replicas": 5, "readyReplicas": 4, "updatedReplicas": 2, "scaler": "chat-decode"})"));
}

}  // namespace
}  // namespace tandem::cli
