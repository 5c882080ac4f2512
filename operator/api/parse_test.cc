#include "operator/api/parse.h"

#include <gmock/gmock.h>

#include "common/yaml/yaml.h"

namespace tandem::api {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A small valid object, with the YAML `patch` merged over it.
json Object(const std::string& patch) {
  json object = yaml::ParseYamlDocuments(R"(
    apiVersion: serving.tandem.dev/v1alpha1
    kind: PDDeployment
    metadata: {name: chat}
    spec: {scene: cpu, model: {uri: "hf://org/model"}})")
                    ->front();
  object.merge_patch(yaml::ParseYamlDocuments(patch)->front());
  return object;
}

Parsed ParseSpec(const std::string& spec) {
  return ParsePDDeployment(Object("spec: {" + spec + "}"));
}

Spec ValidSpec(const std::string& spec) {
  const Parsed parsed = ParseSpec(spec);
  EXPECT_EQ(Describe(parsed.errors), "");
  return parsed.deployment.value().spec;
}

TEST(Parse, FillsInDefaults) {
  const Spec spec = ValidSpec("");
  EXPECT_EQ(spec.model.name, "chat");
  EXPECT_EQ(spec.max_seq_len, 2048);
  for (const Role role : kRoles) {
    EXPECT_EQ(PodsOf(spec, role).replicas, 1);
  }
  EXPECT_TRUE(std::get<NativeConfig>(spec.decode.config).deterministic);
}

TEST(Parse, WithoutSurgeOneInstanceMayBeUnavailable) {
  EXPECT_EQ(ValidSpec("").rollout.max_unavailable.value, 0);
  EXPECT_EQ(ValidSpec("rollout: {maxSurge: 0%}").rollout.max_unavailable.value, 1);
  EXPECT_THAT(Describe(ParseSpec("rollout: {maxSurge: 0, maxUnavailable: 0}").errors),
              HasSubstr("nothing could be replaced"));
}

TEST(Parse, ARolloutsAmountIsANumberOrAWholePercentage) {
  EXPECT_TRUE(ValidSpec("rollout: {partition: 100%}").rollout.partition.is_percent);
  for (const std::string amount : {"'1'", "101%", "-1%", "1.5%", "'%'", "-1", "true"}) {
    EXPECT_THAT(Describe(ParseSpec("rollout: {partition: " + amount + "}").errors),
                HasSubstr("spec.rollout.partition"));
  }
}

TEST(Parse, AnAdapterHasANameOfItsOwnAndAFileOnTheVolume) {
  const auto model = [](const std::string& adapters) {
    return "model: {uri: 'pvc://weights', adapters: [" + adapters + "]}";
  };
  const Adapter adapter = ValidSpec(model("{name: a, path: ./x/a.gguf}")).model.adapters.at(0);
  EXPECT_EQ(std::tuple(adapter.path, adapter.scale, adapter.merge),
            std::tuple("x/a.gguf", 1, false));
  for (const auto& [spec, cause] : std::vector<std::pair<std::string, std::string>>{
           {model("{name: chat, path: a}"), "is the name of the model"},
           {model("{name: a, path: a}, {name: a, path: b}"), "is the name of another adapter"},
           {model("{name: a, path: ../a}"), "may not leave its volume"},
           {model("{name: a}"), "spec.model.adapters[0].path"},
           {model("{name: a, path: a, scale: 101}"), "spec.model.adapters[0].scale"},
           {"model: {adapters: [{name: a, path: a}]}", "set spec.model.cacheClaimName"}}) {
    EXPECT_THAT(Describe(ParseSpec(spec).errors), HasSubstr(cause));
  }
}

TEST(Parse, KeepsZeroAndFalseOverDefaults) {
  const Spec spec = ValidSpec(R"(
      drainTimeoutSeconds: 0,
      prefill: {replicas: 0, config: {deterministic: false}},
      decode: {config: {deterministic: false, maxQueueSize: 0}})");
  EXPECT_EQ(spec.drain_timeout_seconds, 0);
  EXPECT_EQ(spec.prefill.pods.replicas, 0);
  EXPECT_FALSE(std::get<NativeConfig>(spec.prefill.config).deterministic);
  EXPECT_EQ(std::get<NativeConfig>(spec.decode.config).max_queue_size, 0);
  EXPECT_EQ(std::get<NativeConfig>(spec.prefill.config).max_queue_size, 256);
}

TEST(Parse, TakesAnObjectFromTheApiServer) {
  const Parsed parsed = ParsePDDeployment(Object(R"(
    metadata: {namespace: team, uid: u-1, generation: 7, resourceVersion: "9", managedFields: []}
    status: {url: x})"));
  ASSERT_THAT(parsed.errors, IsEmpty());
  EXPECT_EQ(parsed.deployment->namespace_name, "team");
  EXPECT_EQ(parsed.deployment->uid, "u-1");
  EXPECT_EQ(parsed.deployment->generation, 7);
}

TEST(Parse, ReadsEverySpellingOfAHostFileAlike) {
  for (const std::string model : {"uri: 'host:///m/a.gguf'", "uri: 'host:///m/', path: ./a.gguf",
                                  "uri: 'host:////m/./a.gguf'"}) {
    const Model parsed = ValidSpec("model: {" + model + "}").model;
    EXPECT_EQ(parsed.location, "/m") << model;
    EXPECT_EQ(parsed.path, "a.gguf") << model;
  }
}

TEST(Parse, GivesOneErrorForOneMistake) {
  struct Case {
    std::string spec;
    std::string expected;
  };
  const auto in_pod = [](const std::string& pod) {
    return "decode: {template: {spec: " + pod + "}}";
  };
  const std::vector<Case> cases = {
      {"scene: gpu", R"(spec.scene: "gpu" is not supported; did you mean "cpu"?)"},
      {"scene: null", "spec.scene: is required; use one of: a910_93, a910b, cpu"},
      {"scene: '\u00a0cpu'", R"("\u00a0cpu" is not supported)"},
      {"engine: other", "use one of: native"},
      {"engine: mindie", "the scene cpu has settings only for native"},
      {"decode: {workerCommand: rank}", "spec.decode.workerCommand: must be a list"},
      {"decode: {workerCommand: []}", "names no program"},
      {"decode: {workerCommand: ['', a]}", "names no program"},
      {"decode: {workerCommand: [rank, 1]}", "workerCommand[1]: must be text, not 1; put it in"},
      {"recovery: {hangTimeoutSeconds: 0}", "from 1 to 86400"},
      {"prefill: {config: {deterministic: false}}, "
       "decode: {config: {deterministic: false, kvCacheTokens: 4096}}",
       "is 4096 but spec.prefill.config.kvCacheTokens is 0"},
      {"decode: {config: {kvCacheTokens: 4096}}", "cannot go with deterministic"},
      {"prefill: {config: {deterministic: false}}, "
       "decode: {config: {deterministic: false, kvCacheTokens: 2047}}",
       "raise it to 2048"},
      {"decode: {config: {ServerConfig: {}}}", "config.ServerConfig: unknown field"},
      {"tls: {metrics: {secretName: s}}", "spec.tls.metrics: concerns only MindIE"},
      {"tls: {infer: {secretName: s, crl: true}}", "spec.tls.infer.crl: concerns only MindIE"},
      {"tls: {kmc: {secretName: s}}", "spec.tls.kmc: concerns only MindIE"},
      {"router: {apiKeySecretName: sk_1}", "spec.router.apiKeySecretName"},
      {"networkPolicy: {clientNamespaces: [a]}", "spec.networkPolicy.enabled: must be true"},
      {"networkPolicy: {enabled: true, clientNamespaces: [A]}", "not a namespace's name"},
      {"hostLogPath: /logs", "logs only to standard error"},
      {"model: {expertMapFile: a.json}", "does not move experts"},
      {"model: {family: deepseek}", "is not a family of the scene cpu; use one of: generic"},
      {"image: 'a b'", "spec.image: \"a b\" is not an image"},
      {"maxseqlen: 5", R"(spec.maxseqlen: unknown field; did you mean "maxSeqLen"?)"},
      {"maxSeqLen: '64'", R"(from 16 to 1048576, not the text "64")"},
      {"maxSeqLen: 4294967360", "not 4294967360"},
      {"maxSeqLen: 64.5", "not 64.5"},
      {"model: x", "spec.model: must be a mapping"},
      {"model: null", "spec.model.uri: is required"},
      {"model: {uri: 1}", "spec.model.uri: must be text"},
      {"model: {uri: ''}", "has no known scheme"},
      {"model: {uri: org/model}", "has no known scheme"},
      {"model: {uri: 'host://m'}", "three slashes"},
      {"model: {uri: 'host:///a.gguf'}", "all of the node's files"},
      {"model: {uri: 'host:///m/../etc'}", "may not contain"},
      {"model: {uri: 'pvc://claim/dir'}", "spec.model.path"},
      {"model: {uri: 'hf://org/model@main'}", "spec.model.revision"},
      {"model: {path: a/../../b}", "may not leave its volume"},
      {"model: {path: /etc}", "may not leave its volume"},
      {R"(model: {name: "a\nb"})", R"("a\nb" has a line break)"},
      {"model: {revision: 1234}", "not 1234; put it in quotes"},
      {"model: {uri: 'pvc://c', cacheClaimName: d}", "only to an hf:// model"},
      {"model: {tokenSecretName: Big}", "not an object's name"},
      {"decode: {config: {maxBatchSize: 4}}", "is 4 but spec.prefill.config.maxBatchSize is 8"},
      {"decode: {config: {deterministic: false}}", "give both roles the same value"},
      {"prefill: {config: {weightType: f16}}", "give both roles the same value"},
      {"prefill: {config: {maxBatchSize: 4}}, decode: {config: {maxBatchSize: x}}", "whole number"},
      {"decode: {config: {maxBatchTokens: 4}}", "raise it to 8"},
      {"decode: {env: {A: b}}", "spec.decode.env: must be a list"},
      {"decode: {env: [{name: A}, {name: A}]}", "spec.decode.env[1].name: \"A\" appears twice"},
      {"decode: {env: [{name: A=B}]}", "not a variable's name"},
      {R"(decode: {env: [{name: A, value: "\0"}]})", "NUL"},
      {"decode: {template: {metadata: {labels: {serving.tandem.dev/role: x}}}}", "set by Tandem"},
      {"decode: {template: {metadata: {annotations: {serving.tandem.dev/renewed-from: x}}}}",
       "set by Tandem"},
      {"decode: {template: {metadata: {labels: {a: 'b c'}}}}", "is not a label"},
      {in_pod("{nodeSelecter: {}}"), R"(did you mean "nodeSelector"?)"},
      {in_pod("{containers: [{name: engin}]}"), R"(did you mean "engine"?)"},
      {in_pod("{containers: [{name: engine, args: [x]}]}"), "args: is set by Tandem"},
      {in_pod("{containers: [{name: engine, resources: {limit: {}}}]}"), R"(mean "limits"?)"},
      {in_pod("{containers: [{image: x}]}"), "containers[0].name: is required"},
      {in_pod("{containers: [{name: install-agent, image: x}]}"), "is one of Tandem's"},
      {in_pod("{restartPolicy: Never}"), "use one of: Always"},
  };
  for (const Case& mistake : cases) {
    const Parsed parsed = ParseSpec(mistake.spec);
    EXPECT_FALSE(parsed.deployment) << mistake.spec;
    EXPECT_EQ(parsed.errors.size(), 1U) << Describe(parsed.errors);
    EXPECT_THAT(Describe(parsed.errors), HasSubstr(mistake.expected)) << mistake.spec;
  }
}

TEST(Parse, RefusesNamesThatCannotBeginAServiceName) {
  for (const std::string& name :
       std::vector<std::string>{"7b", "a.b", "A", "a-", "", std::string(41, 'a')}) {
    const Parsed parsed = ParsePDDeployment(Object("metadata: {name: '" + name + "'}"));
    EXPECT_THAT(Describe(parsed.errors), testing::StartsWith("metadata.name: ")) << name;
  }
}

TEST(Parse, ReportsAllMistakesAtOnce) {
  std::vector<std::string> fields;
  for (const FieldError& error :
       ParseSpec("scene: x, model: {path: ..}, decode: {replicas: -1}, rooter: {}").errors) {
    fields.push_back(error.field);
  }
  EXPECT_THAT(fields,
              ElementsAre("spec.scene", "spec.model.path", "spec.decode.replicas", "spec.rooter"));
}

TEST(Parse, KeepsManyErrorsWithinAConditionsMessage) {
  json object = Object("{}");
  for (int i = 0; i < 500; ++i) {
    object["spec"][std::string(40'000, 'k') + std::to_string(i)] = 1;
  }
  const std::string message = Describe(ParsePDDeployment(object).errors);
  EXPECT_LT(message.size(), 32768U);
  EXPECT_THAT(message, testing::EndsWith(" more"));
}

TEST(Parse, RefusesASpecThatIsNestedTooDeeply) {
  const auto errors_with = [](std::size_t levels) {
    json object = Object("{}");
    object["spec"]["decode"]["template"]["spec"]["sample"] =
        json::parse(std::string(levels, '[') + std::string(levels, ']'));
    return Describe(ParsePDDeployment(object).errors);
  };
  EXPECT_EQ(errors_with(96), "");
  EXPECT_THAT(errors_with(97), HasSubstr("spec: is nested more than 100 levels"));
  EXPECT_THAT(errors_with(100'000), HasSubstr("spec: is nested more than 100 levels"));
}

TEST(Parse, GivesADeploymentOrErrorsForAnyValueInAnyPlace) {
  const json valid = Object(R"(spec: {decode: {env: [{name: A, value: b}], config: {threads: 1},
      template: {metadata: {labels: {a: b}}, spec: {containers: [{name: engine, env: [{name: B}],
      volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v}]}}}})");
  const json leaves = valid.flatten();
  for (const auto& leaf : leaves.items()) {
    for (json::json_pointer place(leaf.key()); !place.empty(); place.pop_back()) {
      for (const json& value :
           json::parse(R"([null, true, -1, 0.5, "", "x", [], [1], {}, {"a": 1}])")) {
        json object = valid;
        object[place] = value;
        const Parsed parsed = ParsePDDeployment(object);
        EXPECT_EQ(parsed.deployment.has_value(), parsed.errors.empty()) << object;
      }
    }
  }
}

}  // namespace
}  // namespace tandem::api
