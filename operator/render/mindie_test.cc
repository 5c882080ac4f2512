#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <random>
#include <set>

#include "operator/api/mindie_settings.h"
#include "operator/api/names.h"
#include "operator/api/testing/ascend.h"
#include "operator/render/labels.h"
#include "operator/render/render.h"
#include "proto/config.pb.h"

namespace tandem::render {
namespace {

using api::testing::AscendDeployment;
using api::testing::AscendObject;
using api::testing::Yaml;
using nlohmann::json;

constexpr const char* kNpu = "huawei.com/Ascend910";

TEST(Mindie, PodsCarryTheSceneAndNoPrivilege) {
  const json pod = MakePod(Render(AscendDeployment("scene: a910_93"), {}).decode, 0, 1);
  EXPECT_EQ(pod["spec"]["nodeSelector"],
            Yaml("{accelerator: huawei-Ascend910, accelerator-type: module-a3-16}"));
  EXPECT_EQ(pod["metadata"]["annotations"]["sp-block"], "64");
  EXPECT_EQ(pod["metadata"]["labels"]["ring-controller.atlas"], "ascend-910b");
  EXPECT_EQ(pod["metadata"]["labels"][kLeaderLabel], "false");
  const json& engine = pod["spec"]["containers"][0];
  EXPECT_EQ(engine["resources"]["limits"][kNpu], "16");
  EXPECT_FALSE(engine["securityContext"].contains("privileged"));
  EXPECT_EQ(engine["securityContext"]["allowPrivilegeEscalation"], false);
  EXPECT_EQ(engine["securityContext"]["capabilities"], Yaml("{drop: [ALL]}"));
  EXPECT_THAT(engine["volumeMounts"].get<std::vector<json>>(),
              testing::Contains(Yaml("{name: tandem-model, mountPath: /weights, readOnly: true}")));
  EXPECT_FALSE(Render(AscendDeployment(), {}).router.pod_template["spec"].contains("nodeSelector"));
}

TEST(Mindie, ARevisionHasOneLayoutOfEachRoleButAnySize) {
  const auto revision = [](const char* edit) {
    return Render(AscendDeployment(edit), {}).revision;
  };
  EXPECT_EQ(revision("decode: {podsPerReplica: 4}"), revision("decode: {podsPerReplica: 8}"));
  EXPECT_NE(revision("prefill: {parallelism: {dp: 2, tp: 8, ep: 16}}"),
            revision("prefill: {parallelism: {dp: 4, tp: 4, ep: 16}}"));
}

TEST(Mindie, ARevisionHasOneSecretForItsLinks) {
  EXPECT_NE(Render(AscendDeployment("tls: {management: {secretName: old}}"), {}).revision,
            Render(AscendDeployment("tls: {management: {secretName: new}}"), {}).revision);
}

TEST(Mindie, ResourceClaimsChangeNothingButTheRequest) {
  const Rendering claimed = Render(AscendDeployment(R"(decode: {template: {spec: {containers: [{
      name: engine, resources: {claims: [{name: npus}], limits: {huawei.com/Ascend910: 0}}}]}}})"),
                                   {});
  EXPECT_EQ(claimed.config_maps, Render(AscendDeployment(), {}).config_maps);
  EXPECT_THAT(claimed.decode.pod_template.dump(), testing::Not(testing::HasSubstr(kNpu)));
}

TEST(Mindie, TheAgentCanReadItsConfig) {
  const json files = Render(AscendDeployment(), {}).config_maps.at(1).at("data");
  v1::AgentConfig config;
  const std::string text = files.at("agent.json");
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(text, &config).ok()) << text;
  EXPECT_EQ(config.model().path(), "/weights/r1");
  EXPECT_EQ(config.mindie().pods(), 4U);
  EXPECT_EQ(config.mindie().servers_per_pod(), 8U);
  EXPECT_EQ(config.mindie().secret_folders(0).target(), "security/management/");
  EXPECT_FALSE(config.mindie().super_pods());
  EXPECT_TRUE(files.contains("config.json"));
}

TEST(Mindie, TheAgentIsToldOfSuperPodsItsPeersAndItsLeader) {
  const Rendering rendering = Render(AscendDeployment("scene: a910_93"), {});
  const std::string text = rendering.config_maps.at(1).at("data").at("agent.json");
  EXPECT_EQ(json::parse(text)["mindie"]["superPods"], true);
  const std::vector<std::string> command =
      MakePod(rendering.decode, 0, 1)["spec"]["containers"][0]["command"];
  const std::string service = "chat-instances.default.svc:8470";
  EXPECT_THAT(command, testing::Contains("--peers=" + service));
  EXPECT_THAT(command,
              testing::Contains("--leader=" + PodName(rendering.decode, 0) + "." + service));
}

TEST(Mindie, TheLongestNameGivesValidAndDistinctPodNames) {
  for (const std::string decode :
       {"{replicas: 1000, podsPerReplica: 1}", "{replicas: 111, podsPerReplica: 9}",
        "{replicas: 90, podsPerReplica: 11}"}) {
    api::PDDeployment deployment = AscendDeployment("decode: " + decode);
    deployment.name = std::string(api::kMaxNameLength, 'a');
    RoleRendering role = Render(deployment, {}).decode;
    // The longer of the two roles' names.
    role.role = api::Role::kPrefill;
    std::set<std::string> names;
    for (int pod = 0; pod < role.replicas * role.pods_per_replica; ++pod) {
      const std::string name =
          PodName(role, pod / role.pods_per_replica, pod % role.pods_per_replica);
      EXPECT_TRUE(api::IsDnsLabel(name) && names.insert(name).second) << name;
    }
  }
}

json RandomObject(std::mt19937& random) {
  const auto pick = [&](const json& values) { return values[random() % values.size()]; };
  const json degrees = {1, 1, 2, 2, 3, 4, 8, 8, 16, 32};
  json object = AscendObject();
  json& spec = object["spec"];
  spec["scene"] = pick(json::array({"a910b", "a910_93"}));
  spec["model"]["family"] = pick({"deepseek", "deepseek", "generic"});
  spec["maxSeqLen"] = 16 + random() % 140'000;
  for (const char* role : {"prefill", "decode"}) {
    for (const char* field :
         {"/podsPerReplica", "/ranksPerPod", "/parallelism/dp", "/parallelism/tp",
          "/parallelism/tp", "/parallelism/cp", "/parallelism/sp", "/parallelism/pp",
          "/parallelism/ep", "/parallelism/moeTp"}) {
      if (random() % 5 == 0) {
        spec[role][json::json_pointer(field)] = pick(degrees);
      }
    }
  }
  return object;
}

// Judges what MindIE and the scheduler are given, not the layout that it came from.
void ExpectWorldSizeRules(const RoleRendering& role, const json& config) {
  const json& model = config.at(api::mindie::Deploy("ModelConfig/0"));
  const int dp = model.at("dp");
  const int cp = model.at("cp");
  const int tp = model.at("tp");
  const int pp = model.at("pp");
  const int moe_tp = model.at("moe_tp");
  const int local = std::stoi(
      role.pod_template["spec"]["containers"][0]["resources"]["limits"][kNpu].get<std::string>());
  const int world = local * role.pods_per_replica;
  EXPECT_EQ(dp * cp * tp * pp, world);
  EXPECT_TRUE(cp == 1 || (dp == 1 && role.role == api::Role::kPrefill && model.at("sp") > 1));
  EXPECT_TRUE(model.at("sp") == 1 || model.at("sp") == tp);
  if (pp > 1) {
    EXPECT_EQ(tp * pp, world);
  } else {
    EXPECT_TRUE(tp <= local || tp == world);
    EXPECT_EQ(model.at("moe_ep").get<int>() * moe_tp, world);
    EXPECT_TRUE(moe_tp <= local || moe_tp == world);
  }
  const json options =
      model.value("/models/deepseekv2/parallel_options"_json_pointer, json::object());
  EXPECT_LE(options.value("o_proj_local_tp", 1), local);
  EXPECT_LE(options.value("lm_head_local_tp", 1), tp == 1 ? local : 1);
  EXPECT_EQ(model.at("worldSize"), config.at(api::mindie::Backend("npuDeviceIds/0")).size());
  EXPECT_EQ(local % model.at("worldSize").get<int>(), 0);
}

TEST(Mindie, AnyAcceptedSpecMeetsTheWorldSizeRulesAndRendersAlike) {
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    const json object = RandomObject(random);
    const api::Parsed parsed = api::ParsePDDeployment(object);
    if (!parsed.deployment) {
      continue;
    }
    ++accepted;
    SCOPED_TRACE(object.dump());
    const Rendering rendering = Render(*parsed.deployment, {});
    for (const api::Role role : api::kEngineRoles) {
      const json& files = rendering.config_maps.at(static_cast<size_t>(role)).at("data");
      ExpectWorldSizeRules(RoleOf(rendering, role),
                           json::parse(files.at("config.json").get<std::string>()));
    }
    const Rendering again = Render(api::ParsePDDeployment(object).deployment.value(), {});
    EXPECT_EQ(again.prefill.pod_template, rendering.prefill.pod_template);
    EXPECT_EQ(again.decode.pod_template, rendering.decode.pod_template);
    EXPECT_EQ(again.config_maps, rendering.config_maps);
  }
  EXPECT_GT(accepted, 100);
}

TEST(Mindie, TheParallelismThatAnErrorOffersMendsIt) {
  std::mt19937 random(4);
  int offers = 0;
  for (int round = 0; round < 500; ++round) {
    json object = RandomObject(random);
    const std::string mistakes = api::Describe(api::ParsePDDeployment(object).errors);
    const size_t start = mistakes.find("{dp:");
    if (start == std::string::npos || mistakes.rfind("spec.decode", start) != std::string::npos) {
      continue;
    }
    ++offers;
    object["spec"]["prefill"]["parallelism"] =
        Yaml(mistakes.substr(start, mistakes.find('}', start) - start + 1));
    for (const api::FieldError& error : api::ParsePDDeployment(object).errors) {
      if (error.message.find("at most 512") == std::string::npos &&
          error.message.find("to 512") == std::string::npos) {
        EXPECT_THAT(error.field, testing::Not(testing::StartsWith("spec.prefill.parallelism")))
            << object << error.message;
      }
    }
  }
  EXPECT_GT(offers, 20);
}

}  // namespace
}  // namespace tandem::render
