#include <gmock/gmock.h>

#include "operator/api/mindie_settings.h"
#include "operator/api/testing/ascend.h"

namespace tandem::api::mindie {
namespace {

using nlohmann::json;
using testing::AscendDeployment;
using testing::AscendObject;
using ::testing::HasSubstr;

json ConfigOf(Role role, const std::string& spec) {
  return std::get<MindieConfig>(EngineRoleOf(AscendDeployment(spec).spec, role).config).server;
}

// Spec fields that set one of a role's settings.
std::string Setting(const std::string& role, const Place& place, const json& value) {
  json config;
  config[place] = value;
  return role + ": {config: " + config.dump() + "}";
}

TEST(MindieConfig, TheTierSetsPredictionAndRouting) {
  const json short_tier = ConfigOf(Role::kPrefill, "maxSeqLen: 4096");
  EXPECT_THAT(short_tier.at(ModelEntry("plugin_params")).dump(), HasSubstr("mtp"));
  EXPECT_EQ(short_tier.at(DeepSeek("enable_init_routing_cutoff")), false);
  EXPECT_FALSE(short_tier.contains(DeepSeek("topk_scaling_factor")));
  for (const Place& length : {Deploy("maxSeqLen"), Deploy("maxInputTokenLen"),
                              Schedule("maxPrefillTokens"), Schedule("maxIterTimes")}) {
    EXPECT_EQ(short_tier.at(length), 4096);
  }
  const json long_tier = ConfigOf(Role::kPrefill, "maxSeqLen: 100000");
  EXPECT_FALSE(long_tier.contains(ModelEntry("plugin_params")));
  EXPECT_EQ(long_tier.at(DeepSeek("enable_init_routing_cutoff")), true);
  EXPECT_EQ(long_tier.at(DeepSeek("topk_scaling_factor")), 0.25);
  EXPECT_FALSE(ConfigOf(Role::kPrefill, "scene: a910_93, maxSeqLen: 100000")
                   .contains(DeepSeek("enable_init_routing_cutoff")));
}

TEST(MindieConfig, AnExpertMapSwitchesBalancingOnInBothScenes) {
  for (const std::string scene : {"scene: a910b", "scene: a910_93"}) {
    EXPECT_FALSE(ConfigOf(Role::kDecode, scene).contains(DeepSeek("eplb")));
    const json config = ConfigOf(Role::kDecode, scene + ", model: {expertMapFile: map.json}");
    EXPECT_EQ(config.at(DeepSeek("eplb/level")), 1);
    EXPECT_EQ(config.at(DeepSeek("eplb/expert_map_file")), "/weights/map.json");
  }
}

TEST(MindieConfig, TheLayoutSetsTheSwitches) {
  const auto switches = [](Role role, const std::string& spec) {
    const json config = ConfigOf(role, spec);
    return json::array({config.at(Backend("multiNodesInferEnabled")),
                        config.at(Server("distDPServerEnabled")),
                        config.at(Schedule("distributedEnable")),
                        config.at(ModelEntry("worldSize"))})
        .dump();
  };
  EXPECT_EQ(switches(Role::kPrefill, ""), "[true,false,false,8]");
  EXPECT_EQ(switches(Role::kPrefill, "scene: a910_93"), "[false,false,false,16]");
  EXPECT_EQ(switches(Role::kDecode, ""), "[false,true,true,1]");
  EXPECT_EQ(switches(Role::kDecode, "decode: {parallelism: {dp: 8, tp: 2}}"),
            "[false,true,true,2]");
  EXPECT_EQ(switches(Role::kDecode, "decode: {parallelism: {tp: 16}}"), "[true,false,false,8]");
  EXPECT_EQ(switches(Role::kDecode, Setting("decode", Server("distDPServerEnabled"), false)),
            "[true,false,false,8]");
}

TEST(MindieConfig, AUsersSettingChangesNothingElse) {
  json expected = ConfigOf(Role::kDecode, "");
  expected[ModelEntry("cpuMemSize")] = 9;
  EXPECT_EQ(ConfigOf(Role::kDecode, Setting("decode", ModelEntry("cpuMemSize"), 9)), expected);
  EXPECT_FALSE(ConfigOf(Role::kDecode, Setting("decode", ModelEntry("plugin_params"), ""))
                   .contains(ModelEntry("plugin_params")));
}

TEST(MindieConfig, PredictionInOneRoleAloneIsNoted) {
  const auto parsed =
      ParsePDDeployment(AscendObject(Setting("decode", ModelEntry("plugin_params"), "")));
  EXPECT_THAT(Describe(parsed.notes), HasSubstr("switch it on or off in both"));
}

TEST(MindieConfig, GivesOneErrorForOneMistake) {
  const auto decode = [](const Place& place, const json& value) {
    return Setting("decode", place, value);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"image: null", "spec.image: is required"},
      {"model: {uri: 'hf://a/b'}", "does not download weights"},
      {"model: {uri: 'host:///usr'}", "would hide its /usr/local/Ascend"},
      {"model: {name: org/r1}", "not a name that MindIE takes"},
      {"model: {expertMapFile: ../map.json}", "may not leave its volume"},
      {"model: {family: deepsek}", R"(did you mean "deepseek"?)"},
      {"model: {adapters: [{name: a, path: a}]}", "cannot give them adapters"},
      {"hostLogPath: logs", "absolute path"},
      {"tls: {ccae: {secretName: s}}", "no CCAE channel"},
      {"tls: {infer: {}}", "spec.tls.infer.secretName: is required"},
      {"tls: {tls_enable: true}", "unknown field"},
      {"decode: {config: {threads: 1}}", "use one of: ServerConfig"},
      {decode(Server("maxLinkNum"), 5000),
       "ServerConfig.maxLinkNum: must be a whole number from 1"},
      {decode(Server("maxLinkNum"), "9"), "must be a number"},
      {decode(Server("maxLinknum"), 9), R"(did you mean "maxLinkNum"?)"},
      {decode(Server("maxBatchSize"), 9), "mean BackendConfig.ScheduleConfig.maxBatchSize?"},
      {decode(Server("httpsEnabled"), false), "is decided by spec.tls"},
      {decode(Server("port"), 1120), "also multiNodesInferPort"},
      {decode(ModelEntry("tp"), 2), "ModelConfig[0].tp: is decided by parallelism.tp"},
      {decode(Deploy("ModelConfig"), json::object()), "list of one mapping"},
      {decode(ModelEntry("modelWeightPath"), "/weights2/r1"), "may not leave its volume"},
      {decode(ModelEntry("modelWeightPath"), "/weights/../etc"), "may not leave its volume"},
      {decode(ModelEntry("plugin_params"), "mtp"), "must hold JSON"},
      {decode(Schedule("maxBatchSize"), 2), "4 is more than maxBatchSize 2"},
      {decode(Schedule("maxPrefillTokens"), 100), "18000 is more than maxPrefillTokens 100"},
      {decode(Schedule("cacheBlockSize"), 64), "give both roles the same value"},
      {decode(DeepSeek("kv_cache_options/enable_nz"), false), "give both roles the same value"},
      {decode(DeepSeek("topk_scaling_factor"), 0.5), "needs enable_init_routing_cutoff"},
      {decode(DeepSeek("enable_init_routing_cutoff"), true), "needs ep_level 1"},
      {decode(DeepSeek("eplb/level"), 1), "needs spec.model.expertMapFile"},
      {decode(DeepSeek("parallel_options/o_proj_local_tp"), 16), "more than a pod's 8 ranks"},
      {decode(DeepSeek("parallel_options/dense_mlp_local_tp"), 3), "one of: 1, 2, 4, 8, 32"},
      {"scene: a910_93, decode: {parallelism: {dp: 8, tp: 2}}", "16 needs tp 1, not tp 2"},
  };
  for (const auto& [spec, expected] : cases) {
    const FieldErrors errors = ParsePDDeployment(AscendObject(spec)).errors;
    EXPECT_EQ(errors.size(), 1U) << spec << Describe(errors);
    EXPECT_THAT(Describe(errors), HasSubstr(expected)) << spec;
  }
}

TEST(MindieConfig, ASettingOfAnotherReleasePassesWithANote) {
  const std::string spec = Setting("decode", Schedule("bufferResponseEnabled"), true);
  EXPECT_EQ(ConfigOf(Role::kDecode, spec).at(Schedule("bufferResponseEnabled")), true);
  EXPECT_THAT(Describe(ParsePDDeployment(AscendObject(spec)).notes),
              HasSubstr("bufferResponseEnabled: is unknown to Tandem"));
}

TEST(MindieConfig, AScenesServerDefaultsAreJudgedByThoseOfItsBase) {
  const auto mistakes = [](const std::string& data) {
    Scenes scenes = BuiltInScenes();
    return Describe(scenes.Add(testing::Yaml("{name: x, extends: a910b, mindie: {" + data + "}}")));
  };
  EXPECT_EQ(
      mistakes("serverDefaults: {ServerConfig: {maxLinknum: 9}}"),
      R"(mindie.serverDefaults: ServerConfig.maxLinknum: unknown field; did you mean "maxLinkNum"?)");
  EXPECT_THAT(mistakes("serverDefaults: {ScheduleConfig: {maxBatchSize: 9}}"),
              HasSubstr("did you mean BackendConfig.ScheduleConfig?"));
  EXPECT_THAT(mistakes("serverDefaults: {ServerConfig: {openAiSupport: 1}}"),
              HasSubstr("must be text"));
  EXPECT_EQ(mistakes("serverDefaults: {ServerConfig: {maxLinkNum: 9, ofAnotherRelease: 1}}"), "");
  EXPECT_EQ(mistakes("serverDefaults: {ServerConfig: {ports: 1}}, "
                     "optionalSettings: {ServerConfig: {ports: 1}}"),
            "");
}

TEST(MindieConfig, GivesADeploymentOrErrorsForAnyValueInAnyPlace) {
  for (Place place : Leaves(ConfigOf(Role::kDecode, "model: {expertMapFile: m}"))) {
    for (; !place.empty(); place.pop_back()) {
      for (const json& value : json::parse(R"([-1, "x", [], {"a": 1}])")) {
        json object = AscendObject();
        object["spec"]["decode"]["config"][place] = value;
        const Parsed parsed = ParsePDDeployment(object);
        EXPECT_EQ(parsed.deployment.has_value(), parsed.errors.empty()) << object;
      }
    }
  }
}

}  // namespace
}  // namespace tandem::api::mindie
