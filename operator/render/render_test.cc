#include "operator/render/render.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <set>

#include "common/yaml/yaml.h"
#include "operator/api/names.h"
#include "operator/api/parse.h"
#include "operator/render/labels.h"
#include "proto/config.pb.h"

namespace tandem::render {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;

json Yaml(const std::string& text) {
  return yaml::ParseYamlDocuments(text)->front();
}

// A small valid deployment, with the YAML fields `spec` merged over it.
api::PDDeployment Deployment(const std::string& spec = "") {
  json object = Yaml(R"(
    apiVersion: serving.tandem.dev/v1alpha1
    kind: PDDeployment
    metadata: {name: chat, namespace: team}
    spec: {scene: cpu, model: {uri: "hf://org/model"}})");
  object["spec"].merge_patch(Yaml("{" + spec + "}"));
  const api::Parsed parsed = api::ParsePDDeployment(object);
  EXPECT_EQ(api::Describe(parsed.errors), "");
  return parsed.deployment.value();
}

json DecodePod(const std::string& spec) {
  return MakePod(Render(Deployment(spec), {}).decode, 0).at("spec");
}

json Named(const json& list, std::string_view name) {
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const json& entry) { return entry.at("name") == name; });
  return found == list.end() ? json() : *found;
}

std::vector<std::string> Names(const json& list) {
  std::vector<std::string> names;
  for (const json& entry : list) {
    names.push_back(entry.at("name"));
  }
  return names;
}

std::string WhatChanges(const std::string& edit, const Options& options = {}) {
  const Rendering before = Render(Deployment(), {});
  const Rendering after = Render(Deployment(edit), options);
  std::string changed = before.revision == after.revision ? "" : "revision ";
  for (const api::Role role : api::kRoles) {
    if (RoleOf(before, role).template_hash != RoleOf(after, role).template_hash) {
      changed += std::string(api::RoleName(role)) + " ";
    }
  }
  return changed;
}

TEST(Render, AnEditReplacesOnlyWhatItConcerns) {
  for (const std::string edit :
       {"prefill: {replicas: 3}, decode: {replicas: 0}, router: {replicas: 2}",
        "router: {service: {type: NodePort, port: 80}}", "engine: native, maxSeqLen: 2048"}) {
    EXPECT_EQ(WhatChanges(edit), "") << edit;
  }
  for (const std::string edit :
       {"config: {threads: 3}", "env: [{name: A}]", "template: {spec: {nodeSelector: {a: b}}}",
        "template: {metadata: {annotations: {a: b}}}", "parallelism: {tp: 2}",
        "workerCommand: [x]"}) {
    EXPECT_EQ(WhatChanges("decode: {" + edit + "}"), "decode ") << edit;
    EXPECT_EQ(WhatChanges("prefill: {" + edit + "}"), "prefill ") << edit;
  }
  EXPECT_EQ(WhatChanges("router: {template: {spec: {nodeName: a}}}"), "router ");
  EXPECT_EQ(WhatChanges("model: {tokenSecretName: s}"), "prefill decode ");
  EXPECT_EQ(WhatChanges("recovery: {hangTimeoutSeconds: 5}"), "prefill decode ");
  EXPECT_EQ(WhatChanges("recovery: {maxRestarts: 0}"), "prefill decode ");
  EXPECT_EQ(WhatChanges("recovery: {maxReplacements: 9}"), "");
  EXPECT_EQ(WhatChanges("recovery: {resumeTimeoutSeconds: 0}"), "router ");
  EXPECT_EQ(WhatChanges("drainTimeoutSeconds: 5"), "prefill decode router ");
  EXPECT_EQ(WhatChanges("", {.image = "other"}), "revision prefill decode router ");
}

TEST(Render, WhatTheRolesShareMakesTheRevision) {
  for (const std::string edit :
       {"maxSeqLen: 64", "image: x", "model: {name: x}", "model: {revision: x}", "model: {path: x}",
        "model: {uri: 'hf://org/x'}", "prefill: &r {config: {maxBatchSize: 2}}, decode: *r",
        "prefill: &r {config: {deterministic: false}}, decode: *r",
        "prefill: &r {config: {weightType: q8_0}}, decode: *r"}) {
    EXPECT_EQ(WhatChanges(edit), "revision prefill decode ") << edit;
  }
}

TEST(Render, TheAgentCanReadItsConfig) {
  const Rendering rendering = Render(Deployment("decode: {config: {threads: 3}}"), {});
  const json& config_map = rendering.config_maps.at(1);
  EXPECT_EQ(config_map.at("immutable"), true);
  const json volume = Named(rendering.decode.pod_template["spec"]["volumes"], "tandem-config");
  EXPECT_EQ(volume.at("configMap").at("name"), config_map.at("metadata").at("name"));

  v1::AgentConfig config;
  const std::string text = config_map.at("data").at("agent.json");
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(text, &config).ok()) << text;
  EXPECT_EQ(config.deployment(), "team/chat");
  EXPECT_EQ(config.role(), v1::ROLE_DECODE);
  EXPECT_EQ(config.revision(), rendering.revision);
  EXPECT_EQ(config.model().name(), "chat");
  EXPECT_EQ(config.native().threads(), 3U);
  const json fields = json::parse(text);
  const auto* descriptor = v1::AgentConfig::descriptor();
  const int other_engines = descriptor->FindOneofByName("engine")->field_count() - 1;
  EXPECT_EQ(fields.size(), descriptor->field_count() - other_engines);
  EXPECT_EQ(fields.at("native").size(), v1::NativeConfig::descriptor()->field_count());
}

TEST(Render, TheAgentIsToldItsLayoutAndItsWorker) {
  const Rendering rendering = Render(Deployment(R"x(
      recovery: {hangTimeoutSeconds: 7, maxRestarts: 0, windowSeconds: 9},
      prefill: {config: &pool {kvCacheTokens: 4096, deterministic: false}},
      decode: {config: *pool, parallelism: {dp: 3, tp: 4, ep: 2}, podsPerReplica: 2,
               workerCommand: [my rank, "$(A)", ""]})x"),
                                     {});
  v1::AgentConfig config;
  const std::string text = rendering.config_maps.at(1).at("data").at("agent.json");
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(text, &config).ok()) << text;
  const v1::NativeConfig& native = config.native();
  EXPECT_THAT((std::vector{native.dp(), native.tp(), native.ep(), native.ranks_per_pod()}),
              ElementsAre(3, 4, 2, 6));
  EXPECT_THAT(native.worker_command(), ElementsAre("my rank", "$(A)", ""));
  EXPECT_EQ(native.kv_cache_tokens(), 4096U);
  EXPECT_EQ(native.device_variable(), "");
  EXPECT_EQ(config.hang_timeout_seconds(), 7U);
  EXPECT_TRUE(config.has_max_restarts());
  EXPECT_EQ(config.max_restarts(), 0U);
  EXPECT_EQ(config.restart_window_seconds(), 9U);
}

TEST(Render, EachPodOfAnInstancePreparesTheModelAndIsToldOfItsLeader) {
  const RoleRendering decode =
      Render(Deployment("decode: {parallelism: {tp: 2}, ranksPerPod: 1}"), {}).decode;
  const std::string instance = "chat-decode-" + decode.template_hash + "-3";
  for (const int member : {0, 1}) {
    const json pod = MakePod(decode, 3, member);
    const std::vector<std::string> command = pod["spec"]["containers"][0]["command"];
    EXPECT_THAT(command, Contains(testing::StartsWith("--instance")).Times(1));
    EXPECT_THAT(command,
                IsSupersetOf({"--instance=" + instance, "--pod-index=" + std::to_string(member),
                              "--leader=" + instance + "-0.chat-instances.team.svc:8470"}));
    EXPECT_THAT(Names(pod["spec"]["initContainers"]), Contains("prepare-model"));
    EXPECT_EQ(pod["metadata"]["labels"][kLeaderLabel], member == 0 ? "true" : "false");
  }
  const json leader = MakePod(decode, 3, 0)["spec"];
  EXPECT_EQ(leader["hostname"], instance + "-0");
  EXPECT_EQ(leader["subdomain"], "chat-instances");
}

TEST(Render, TheLongestLeaderNameIsAHostName) {
  api::PDDeployment deployment =
      Deployment("prefill: {replicas: 500, parallelism: {tp: 2}, podsPerReplica: 2}");
  deployment.name = std::string(40, 'a');
  const json leader = MakePod(Render(deployment, {}).prefill, 499)["spec"];
  EXPECT_TRUE(api::IsDnsLabel(leader["hostname"].get<std::string>()));
  EXPECT_TRUE(api::IsDnsLabel(leader["subdomain"].get<std::string>()));
}

TEST(Render, TheLongestNameStillGivesValidAndDistinctNames) {
  api::PDDeployment deployment = Deployment("decode: {replicas: 11}");
  deployment.name = std::string(40, 'a');
  const Rendering rendering = Render(deployment, {});
  std::set<std::string> names = {PodName(rendering.prefill, 9999)};
  for (const json& object : AllObjects(rendering)) {
    names.insert(object.at("metadata").at("name").get<std::string>());
  }
  // The routers' budget has the name of their Service.
  EXPECT_EQ(names.size(), 1U + 2 + 2 + 2 + 1 + 13);
  EXPECT_THAT(names, testing::Each(testing::Truly(api::IsDnsLabel)));
}

TEST(Render, AnOwnerIsOnEveryObjectAndChangesNothingElse) {
  api::PDDeployment deployment = Deployment();
  const std::vector<json> from_file = AllObjects(Render(deployment, {}));
  deployment.uid = "u-1";
  std::vector<json> live = AllObjects(Render(deployment, {}));
  for (json& object : live) {
    json& metadata = object["metadata"];
    EXPECT_EQ(metadata["ownerReferences"][0]["uid"], "u-1");
    EXPECT_EQ(metadata["labels"][kManagedByLabel], kManagedByValue);
    metadata.erase("ownerReferences");
  }
  EXPECT_EQ(live, from_file);
}

TEST(Render, EachServiceSelectsItsOwnPods) {
  const Rendering rendering = Render(Deployment("router: {service: {port: 80}}"), {});
  const auto selected_by = [&](const json& service) {
    std::vector<api::Role> roles;
    for (const api::Role role : api::kRoles) {
      const json labels = MakePod(RoleOf(rendering, role), 0)["metadata"]["labels"];
      json with_selector = labels;
      with_selector.update(service.at("spec").at("selector"));
      if (with_selector == labels) {
        roles.push_back(role);
      }
    }
    return roles;
  };
  EXPECT_THAT(selected_by(rendering.services[0]), ElementsAre(api::Role::kRouter));
  EXPECT_THAT(selected_by(rendering.services[1]), testing::ElementsAreArray(api::kEngineRoles));
  EXPECT_EQ(rendering.url, "http://chat-router.team.svc:80/v1");
}

TEST(Render, OnlyAGgufOnAVolumeSkipsPreparing) {
  const json gguf = DecodePod("model: {uri: 'pvc://weights', path: a/b.gguf}");
  EXPECT_THAT(Names(gguf["initContainers"]), ElementsAre("install-agent"));
  EXPECT_EQ(Named(gguf["volumes"], "tandem-model")["persistentVolumeClaim"],
            Yaml("{claimName: weights, readOnly: true}"));
  for (const std::string model : {"uri: 'host:///m', path: checkpoint", "path: a.gguf"}) {
    EXPECT_THAT(Names(DecodePod("model: {" + model + "}")["initContainers"]),
                ElementsAre("install-agent", "prepare-model"));
  }
}

TEST(Render, OnlyTheDownloadSeesTheToken) {
  const json pod = DecodePod("model: {tokenSecretName: hub}, decode: {env: [{name: HF_ENDPOINT}]}");
  EXPECT_THAT(Names(pod["initContainers"][1]["env"]), ElementsAre("HF_TOKEN", "HF_ENDPOINT"));
  EXPECT_THAT(Names(pod["containers"][0]["env"]), ElementsAre("TANDEM_POD_NAME", "HF_ENDPOINT"));
}

TEST(Render, UsersTextStaysText) {
  const json pod = DecodePod(R"x(model: {path: "$(HF_TOKEN)", revision: "--help"},
                                 decode: {env: [{name: A, value: "$$ $(B)"}]})x");
  EXPECT_THAT(pod["initContainers"][1]["command"].get<std::vector<std::string>>(),
              IsSupersetOf({"--path=$$(HF_TOKEN)", "--revision=--help"}));
  EXPECT_EQ(Named(pod["containers"][0]["env"], "A")["value"], "$$$$ $$(B)");
}

TEST(Render, GraceOutlastsTheDrain) {
  EXPECT_GT(DecodePod("drainTimeoutSeconds: 300")["terminationGracePeriodSeconds"], 300);
}

TEST(Render, MergesATemplateByContainerName) {
  const json pod = DecodePod(R"(decode: {env: [{name: A, value: a}], template: {spec: {
      securityContext: {runAsUser: 1000},
      volumes: [{name: tandem-tmp, hostPath: {path: /fast}}, {name: extra, emptyDir: {}}],
      initContainers: [{name: fetch, image: x}],
      containers: [{name: sidecar, image: x}, {
        name: engine,
        resources: {limits: {cpu: 2}},
        env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}],
        readinessProbe: {periodSeconds: 9},
        livenessProbe: {tcpSocket: {port: 1}}}]}}})");
  EXPECT_THAT(Names(pod["initContainers"]), ElementsAre("fetch", "install-agent", "prepare-model"));
  EXPECT_THAT(Names(pod["containers"]), ElementsAre("engine", "sidecar"));
  EXPECT_THAT(Names(pod["volumes"]), Contains("extra"));
  EXPECT_FALSE(Named(pod["volumes"], "tandem-tmp").contains("emptyDir"));
  EXPECT_EQ(pod["securityContext"]["runAsUser"], 1000);
  EXPECT_EQ(pod["securityContext"]["runAsNonRoot"], true);
  const json& engine = pod["containers"][0];
  EXPECT_EQ(engine["resources"]["limits"]["cpu"], 2);
  EXPECT_THAT(Names(engine["env"]), ElementsAre("TANDEM_POD_NAME", "A"));
  EXPECT_FALSE(Named(engine["env"], "A").contains("value"));
  EXPECT_EQ(engine["readinessProbe"]["httpGet"]["path"], "/readyz");
  EXPECT_FALSE(engine["livenessProbe"].contains("httpGet"));
}

TEST(Render, SettingsForAnAbsentPrepareStepAddNoContainer) {
  const json pod = DecodePod(R"(model: {uri: 'host:///m/a.gguf'},
      decode: {template: {spec: {initContainers: [{name: prepare-model, resources: {}}]}}})");
  EXPECT_THAT(Names(pod["initContainers"]), ElementsAre("install-agent"));
}

}  // namespace
}  // namespace tandem::render
