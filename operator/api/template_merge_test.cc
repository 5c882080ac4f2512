#include "operator/api/template_merge.h"

#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api {
namespace {

using nlohmann::json;
using testing::Yaml;

// All three are the fields of a pod's spec.
void ExpectMerge(const std::string& base, const std::string& patch, const std::string& expected) {
  const auto pod = [](const std::string& fields) { return Yaml("{spec: {" + fields + "}}"); };
  json merged = pod(base);
  MergePodTemplate(merged, pod(patch));
  EXPECT_EQ(merged, pod(expected)) << patch;
}

TEST(TemplateMerge, AListKeepsTheEntriesOfTheBase) {
  ExpectMerge("imagePullSecrets: [{name: a}]", "imagePullSecrets: [{name: b}, {name: a}]",
              "imagePullSecrets: [{name: a}, {name: b}]");
  ExpectMerge("tolerations: [{key: a}]", "tolerations: []", "tolerations: [{key: a}]");
  ExpectMerge("tolerations: [{key: a, tolerationSeconds: 1}, {key: b, value: u}]",
              "tolerations: [{key: a}, {key: b, value: v}]",
              "tolerations: [{key: a}, {key: b, value: u}, {key: b, value: v}]");
  ExpectMerge("topologySpreadConstraints: [{topologyKey: a, maxSkew: 1}, {topologyKey: b}]",
              "topologySpreadConstraints: [{topologyKey: a, maxSkew: 2}]",
              "topologySpreadConstraints: [{topologyKey: a, maxSkew: 2}, {topologyKey: b}]");
  ExpectMerge("securityContext: {supplementalGroups: [1001]}",
              "securityContext: {supplementalGroups: [7]}",
              "securityContext: {supplementalGroups: [1001, 7]}");
  ExpectMerge("capabilities: {drop: [ALL]}", "capabilities: {drop: [NET_RAW]}",
              "capabilities: {drop: [ALL, NET_RAW]}");
}

TEST(TemplateMerge, APortMayBeListedForTwoProtocols) {
  ExpectMerge("ports: [{containerPort: 1}]",
              "ports: [{containerPort: 1, name: a}, {containerPort: 1, protocol: UDP}]",
              "ports: [{containerPort: 1, name: a}, {containerPort: 1, protocol: UDP}]");
}

TEST(TemplateMerge, PreferencesJoinUnlessTheListIsEmpty) {
  const std::string key = "preferredDuringSchedulingIgnoredDuringExecution: ";
  ExpectMerge(key + "[{weight: 1}]", key + "[{weight: 2}]", key + "[{weight: 1}, {weight: 2}]");
  ExpectMerge(key + "[{weight: 1}]", key + "[]", key + "[]");
}

TEST(TemplateMerge, ANodeMustMatchTheTermsOfBoth) {
  ExpectMerge("nodeSelectorTerms: [{matchExpressions: [a]}, {matchFields: [b]}]",
              "nodeSelectorTerms: [{matchExpressions: [c]}, {matchExpressions: [d]}]",
              R"(nodeSelectorTerms: [{matchExpressions: [a, c]}, {matchExpressions: [a, d]},
                                     {matchFields: [b], matchExpressions: [c]},
                                     {matchFields: [b], matchExpressions: [d]}])");
}

TEST(TemplateMerge, AChoiceReplacesTheOneBefore) {
  ExpectMerge("preStop: {exec: {command: [a]}}", "preStop: {sleep: {seconds: 1}}",
              "preStop: {sleep: {seconds: 1}}");
  ExpectMerge("seccompProfile: {type: Localhost, localhostProfile: a}",
              "seccompProfile: {type: Unconfined}", "seccompProfile: {type: Unconfined}");
}

TEST(TemplateMerge, AskingForRootOrPrivilegeLiftsTheDefaultAgainstIt) {
  ExpectMerge("securityContext: {runAsNonRoot: true}", "securityContext: {runAsUser: 0}",
              "securityContext: {runAsNonRoot: false, runAsUser: 0}");
  ExpectMerge("", "securityContext: {runAsUser: 0, runAsNonRoot: true}",
              "securityContext: {runAsUser: 0, runAsNonRoot: true}");
  ExpectMerge("containers: [{name: a, securityContext: {allowPrivilegeEscalation: false}}]",
              "containers: [{name: a, securityContext: {privileged: true}}]",
              "containers: [{name: a, securityContext: {allowPrivilegeEscalation: true, "
              "privileged: true}}]");
}

TEST(TemplateMerge, ATemplateThatWouldDropWhatAPodNeedsIsRefused) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"tolerations: {key: a}", "tolerations: must be a list"},
      {"tolerations: [{efect: NoExecute}]", R"(did you mean "effect"?)"},
      {"imagePullSecrets: [hub]", "imagePullSecrets[0]: must be a mapping"},
      {"affinity: []", "affinity: must be a mapping"},
      {"affinity: {podAfinity: {}}", R"(did you mean "podAffinity"?)"},
      {"affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {}}}", "a list"},
      {"volumes: [{name: tandem-config}]", R"("tandem-config" is set by Tandem)"},
      {"volumes: [{name: tandem-pod}]", R"("tandem-pod" is set by Tandem)"},
      {"containers: [{name: engine, env: [{name: TANDEM_POD_NAME}]}]", "use another name"},
      {"containers: [{name: engine, env: [{name: TANDEM_POD_IP}]}]", "use another name"},
      {"containers: [{name: engine, env: [{name: TANDEM_HOST_IP}]}]", "use another name"},
  };
  for (const auto& [fields, cause] : cases) {
    const json object = testing::AscendObject("decode: {template: {spec: {" + fields + "}}}");
    EXPECT_THAT(Describe(ParsePDDeployment(object).errors), ::testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace tandem::api
