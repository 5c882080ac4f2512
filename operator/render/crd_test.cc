// Catches a field of crds/pddeployments.yaml that is parsed and then has no effect, or not the one
// that its description promises.

#include "operator/api/testing/crd.h"

#include <gmock/gmock.h>

#include <optional>
#include <regex>

#include "operator/api/testing/ascend.h"
#include "operator/render/engine.h"
#include "operator/render/render.h"
#include "operator/render/stored.h"

namespace tandem::render {
namespace {

using api::testing::AscendObject;
using api::testing::CrdField;
using api::testing::CrdFields;
using nlohmann::json;

json NativeObject() {
  return AscendObject(R"(scene: cpu, image: null, networkPolicy: {enabled: true},
      model: {uri: 'hf://org/model', cacheClaimName: c, adapters: [{name: lora, path: lora}]},
      prefill: {parallelism: {tp: 2}, config: {deterministic: false}, env: [{name: A}]},
      decode: {config: {deterministic: false}})");
}

// Between them, they leave each field some room to change.
std::vector<json> Samples() {
  return {NativeObject(), AscendObject("scene: a910_93"), AscendObject(R"(scene: a910_93,
              prefill: {parallelism: {tp: 8, sp: 8}}, decode: {parallelism: {tp: 1, dp: 16}},
              tls: {management: {secretName: s}, infer: {secretName: s}, metrics: {secretName: s},
                    cluster: {secretName: s}, etcdServer: {secretName: s}, ccae: {secretName: s}})")};
}

json ValuesFor(const json& schema) {
  const std::string type = schema.value("type", "integer");
  if (schema.contains("enum")) {
    return schema.at("enum");
  }
  if (type == "boolean") {
    return {true, false};
  }
  if (type == "string") {
    return {"a", "/a", "hf://a", "a910b", "generic"};
  }
  return type == "object" ? json::parse(R"([{"sample": "a"}])") : json{2, 1, 16, 4096};
}

std::optional<api::PDDeployment> Parse(const json& object) {
  return api::ParsePDDeployment(object).deployment;
}

// All that the operator and `tandem render` make of it.
json Effect(const api::PDDeployment& deployment) {
  const Rendering rendering = Render(deployment, {});
  const api::Rollout& rollout = rendering.rollout;
  const Result<json> user_config = RendererOf(deployment.spec.engine).UserConfig(deployment);
  return {AllObjects(rendering),
          user_config.ok() ? *user_config : json(),
          rendering.budget.max_replacements,
          rollout.max_surge.value,
          rollout.max_unavailable.value,
          rollout.partition.value,
          rollout.paused,
          rollout.progress_deadline_seconds,
          rollout.refresh};
}

// The first valid edit of the field that has an effect. Some fields must change in both roles.
std::optional<json> EffectiveEdit(const json& sample, const CrdField& field) {
  const json before = Effect(Parse(sample).value());
  const json::json_pointer in_decode(
      std::regex_replace(field.pointer.to_string(), std::regex("^/spec/prefill"), "/spec/decode"));
  for (const json& value : ValuesFor(field.schema)) {
    json edited = sample;
    for (const json::json_pointer& place : {field.pointer, in_decode}) {
      edited[place] = value;
      if (const auto deployment = Parse(edited); deployment && Effect(*deployment) != before) {
        return edited;
      }
    }
  }
  return std::nullopt;
}

json TemplateHashes(const json& object) {
  const Rendering rendering = Render(Parse(object).value(), {});
  return {rendering.prefill.template_hash, rendering.decode.template_hash,
          rendering.router.template_hash};
}

// An edit that SpecOfPods leaves out reuses the stored rendering, and so would reach no pod.
bool HasEffectOnSome(const std::vector<json>& samples, const CrdField& field) {
  for (const json& sample : samples) {
    if (const std::optional<json> edited = EffectiveEdit(sample, field)) {
      return SpecOfPods(edited->at("spec")) != SpecOfPods(sample.at("spec")) ||
             TemplateHashes(*edited) == TemplateHashes(sample);
    }
  }
  return false;
}

TEST(Crd, EveryFieldOfTheSpecHasAnEffect) {
  const std::vector<json> samples = Samples();
  for (const CrdField& field : CrdFields(api::kPlural, "spec")) {
    // Decode has prefill's schema and code, but refuses some of the fields.
    if (field.IsLeaf() && !field.path.starts_with("spec.decode.")) {
      EXPECT_TRUE(HasEffectOnSome(samples, field)) << field.path;
    }
  }
}

TEST(Crd, WritingOutADescribedDefaultChangesNothing) {
  const std::regex promise(R"(Defaults to (\d+|false|[A-Z]\w+)(\.( |$)|, ))");
  int checked = 0;
  for (const CrdField& field : CrdFields(api::kPlural, "spec")) {
    const std::string description = field.schema.at("description");
    std::smatch match;
    if (!std::regex_search(description, match, promise)) {
      continue;
    }
    json stated = NativeObject();
    stated[field.pointer] = api::testing::Yaml("[" + match.str(1) + "]").front();
    json unstated = stated;
    unstated[field.pointer.parent_pointer()].erase(field.pointer.back());
    EXPECT_TRUE(Effect(Parse(stated).value()) == Effect(Parse(unstated).value())) << field.path;
    ++checked;
  }
  EXPECT_GE(checked, 20);
}

TEST(Volumes, ASidecarMayMountEachVolumeThatIsRendered) {
  for (json object : {NativeObject(), AscendObject("hostLogPath: /logs")}) {
    const json volumes = Render(Parse(object).value(), {}).decode.pod_template["spec"]["volumes"];
    json sidecar = {{"name", "sidecar"}, {"image", "x"}};
    for (const json& volume : volumes) {
      sidecar["volumeMounts"].push_back({{"name", volume.at("name")}});
    }
    object["spec"]["decode"]["template"]["spec"]["containers"].push_back(sidecar);
    EXPECT_EQ(api::Describe(api::ParsePDDeployment(object).errors), "");
  }
}

}  // namespace
}  // namespace tandem::render
