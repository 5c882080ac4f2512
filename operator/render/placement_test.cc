#include "operator/render/placement.h"

#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"
#include "operator/render/placement_resources.h"
#include "operator/render/render.h"

namespace tandem::render {
namespace {

using api::testing::AscendDeployment;
using api::testing::Yaml;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kGroupName = "scheduling.k8s.io/group-name";
constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";

Rendering Rendered(const std::string& spec) {
  return Render(AscendDeployment(spec), {});
}

json Evicts(const std::string& taint) {
  return Yaml("{key: node.kubernetes.io/" + taint +
              ", operator: Exists, effect: NoExecute, tolerationSeconds: 0}");
}

TEST(Placement, EachLifeHasAGroupOfAllItsPods) {
  const Rendering rendering = Rendered("placement: {gang: Volcano}");
  for (const int life : {0, 1}) {
    json group = MakePodGroup(rendering.decode, 2, life);
    EXPECT_EQ(group["spec"], Yaml("{minMember: 4, minResources: {huawei.com/Ascend910: '32'}}"));
    json pod = MakePod(rendering.decode, 2, 3, life);
    EXPECT_EQ(pod["metadata"]["annotations"][kGroupName], group["metadata"]["name"]);
    EXPECT_EQ(pod["spec"]["schedulerName"], "volcano");
  }
  EXPECT_NE(MakePodGroup(rendering.decode, 2, 0)["metadata"]["name"],
            MakePodGroup(rendering.decode, 2, 1)["metadata"]["name"]);
}

TEST(Placement, RoutersAreLeftAlone) {
  const Rendering placed = Rendered("placement: {gang: Volcano, topologyKey: rack}");
  EXPECT_EQ(placed.router.pod_template, Rendered("").router.pod_template);
  EXPECT_TRUE(placed.router.pod_group_template.is_null());
  EXPECT_EQ(placed.revision, Rendered("").revision);
}

TEST(Placement, TheGroupTakesItsSettingsFromTheTemplate) {
  const Rendering rendering = Rendered(R"(placement: {gang: Volcano}, decode: {template: {
      metadata: {labels: {tor-affinity: normal-schema}, annotations: {
        scheduling.volcano.sh/queue-name: serving,
        volcano.sh/network-topology-mode: soft,
        volcano.sh/network-topology-highest-tier: "2"}},
      spec: {schedulerName: volcano-npu, priorityClassName: high}}})");
  json group = MakePodGroup(rendering.decode, 0);
  EXPECT_EQ(group["spec"]["queue"], "serving");
  EXPECT_EQ(group["spec"]["priorityClassName"], "high");
  EXPECT_EQ(group["spec"]["networkTopology"], Yaml("{mode: soft, highestTierAllowed: 2}"));
  EXPECT_EQ(group["metadata"]["labels"]["tor-affinity"], "normal-schema");
  EXPECT_EQ(MakePod(rendering.decode, 0)["spec"]["schedulerName"], "volcano-npu");
}

TEST(Placement, ASuperPodBlockHoldsTheInstanceUnlessTheTemplateSplitsIt) {
  const Rendering rendering = Rendered(R"(scene: a910_93, placement: {gang: Volcano},
      decode: {template: {metadata: {annotations: {sp-block: "32"}}}})");
  EXPECT_EQ(MakePodGroup(rendering.prefill, 0)["metadata"]["annotations"],
            Yaml("{sp-block: '16'}"));
  json group = MakePodGroup(rendering.decode, 0);
  EXPECT_EQ(group["metadata"]["annotations"], Yaml("{sp-block: '32'}"));
  EXPECT_EQ(group["metadata"]["labels"]["ring-controller.atlas"], "ascend-910b");
  EXPECT_EQ(group["spec"]["minResources"]["huawei.com/Ascend910"], "64");
  EXPECT_EQ(MakePod(rendering.decode, 0, 3)["metadata"]["annotations"]["hccl/rankIndex"], "3");
  EXPECT_EQ(MakePod(rendering.prefill, 5)["metadata"]["annotations"]["hccl/rankIndex"], "0");
}

TEST(Placement, ATopologyKeySelectsOneLifeBesideTheTemplatesTerms) {
  const Rendering rendering =
      Rendered(R"(placement: {topologyKey: rack}, decode: {template: {spec: {
      affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
        {topologyKey: zone, labelSelector: {matchLabels: {a: b}}}]}}}}})");
  json pod = MakePod(rendering.decode, 1, 0, 7);
  EXPECT_THAT(pod.dump(), Not(HasSubstr("TANDEM_LIFE")));
  EXPECT_TRUE(pod["spec"]["affinity"].contains("podAntiAffinity"));
  json terms = pod["spec"]["affinity"]["podAffinity"][kRequired];
  ASSERT_EQ(terms.size(), 2U);
  EXPECT_EQ(terms[0], Yaml("{topologyKey: zone, labelSelector: {matchLabels: {a: b}}}"));
  EXPECT_EQ(terms[1]["topologyKey"], "rack");
  const auto selects = [&](const json& labels) {
    json joined = labels;
    joined.update(terms[1]["labelSelector"]["matchLabels"]);
    return joined == labels;
  };
  EXPECT_TRUE(selects(PodLabels(rendering.decode, 1, 0, 7)));
  EXPECT_TRUE(selects(PodLabels(rendering.decode, 1, 3, 7)));
  EXPECT_FALSE(selects(PodLabels(rendering.decode, 1, 0, 6)));
  EXPECT_FALSE(selects(PodLabels(rendering.decode, 2, 0, 7)));
  EXPECT_FALSE(selects(PodLabels(rendering.prefill, 1, 0, 7)));
  EXPECT_FALSE(selects(PodLabels(Rendered("").decode, 1, 0, 7)));
}

TEST(Placement, AStoredTemplateIsStillFilledIn) {
  json pod = Yaml(R"x(
    metadata: {labels: {serving.tandem.dev/member: "2"},
               annotations: {group: $(TANDEM_LIFE), rank: $(TANDEM_MEMBER), text: a $(TANDEM_LIFE)}}
    spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
      {labelSelector: {matchLabels: {serving.tandem.dev/life: $(TANDEM_LIFE)}}}]}}})x");
  PlaceInLife("name", {{"a", "b"}}, pod);
  EXPECT_EQ(pod["metadata"]["annotations"],
            Yaml("{group: name, rank: '2', text: a $(TANDEM_LIFE)}"));
  EXPECT_EQ(pod["spec"]["affinity"]["podAffinity"][kRequired],
            Yaml("[{labelSelector: {matchLabels: {a: b}}}]"));
}

TEST(Placement, PodsLeaveALostNodeAtOnceUnlessTheTemplateNamesItsTaint) {
  const json patient = Yaml("{key: node.kubernetes.io/not-ready, tolerationSeconds: 60}");
  const Rendering rendering = Rendered(
      "prefill: {template: {spec: {tolerations: [{operator: Exists}]}}}, "
      "decode: {template: {spec: {tolerations: [" +
      patient.dump() + "]}}}");
  EXPECT_EQ(MakePod(rendering.router, 0)["spec"]["tolerations"],
            json::array({Evicts("not-ready"), Evicts("unreachable")}));
  EXPECT_EQ(MakePod(rendering.prefill, 0)["spec"]["tolerations"],
            json::array({Evicts("not-ready"), Evicts("unreachable"), Yaml("{operator: Exists}")}));
  EXPECT_EQ(MakePod(rendering.decode, 0)["spec"]["tolerations"],
            json::array({Evicts("unreachable"), patient}));
}

TEST(Placement, PodsOnTheHostsNetworkStillFindServices) {
  const Rendering rendering = Rendered(R"(router: {template: {spec: {hostNetwork: true}}},
      decode: {template: {spec: {hostNetwork: true, dnsPolicy: Default}}})");
  EXPECT_EQ(MakePod(rendering.router, 0)["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");
  EXPECT_EQ(MakePod(rendering.decode, 0)["spec"]["dnsPolicy"], "Default");
  EXPECT_FALSE(MakePod(rendering.prefill, 0)["spec"].contains("dnsPolicy"));
}

TEST(TotalRequests, CountsAsTheSchedulerDoes) {
  const json pod = Yaml(R"(
    initContainers:
      - {restartPolicy: Always, resources: {requests: {cpu: 100m, memory: 1Gi}}}
      - {resources: {requests: {cpu: 0.5, memory: 8Gi}}}
    containers:
      - {resources: {requests: {cpu: "1.5"}, limits: {cpu: 4, memory: 512Mi, a/b: 2}}}
      - {resources: {requests: {ephemeral-storage: 1e3, a/b: 0}}})");
  EXPECT_EQ(TotalRequests(pod, 3),
            Yaml("{cpu: 4800m, memory: 27Gi, a/b: '6', ephemeral-storage: '3000'}"));
}

TEST(TotalRequests, APodsOwnRequestReplacesItsContainers) {
  const json pod = Yaml(R"({resources: {requests: {cpu: 8}, limits: {memory: 1G}},
                            containers: [{resources: {requests: {cpu: 1}}}]})");
  EXPECT_EQ(TotalRequests(pod, 2), Yaml("{cpu: '16', memory: '2000000000'}"));
}

TEST(TotalRequests, LeavesOutWhatIsNoQuantity) {
  for (const json& amount : json::parse(R"(["", "1 Gi", "1GB", "-1", "nan", "1e999", [], true])")) {
    json pod;
    pod["containers"][0]["resources"]["requests"]["memory"] = amount;
    EXPECT_EQ(TotalRequests(pod, 2), json::object()) << amount;
  }
}

}  // namespace
}  // namespace tandem::render
