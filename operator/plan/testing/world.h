#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "operator/api/parse.h"
#include "operator/kube/fields.h"
#include "operator/plan/actions.h"
#include "operator/plan/certificates.h"
#include "operator/plan/conditions.h"
#include "operator/plan/rollout.h"
#include "operator/plan/status.h"

namespace tandem::plan::testing {

// One deployment and its objects, on which plans take effect at once.
struct World {
  using Json = nlohmann::json;

  static constexpr std::chrono::seconds kGracePeriod{45};

  Json deployment = Json::parse(R"({
    "apiVersion": "serving.tandem.dev/v1alpha1", "kind": "PDDeployment",
    "metadata": {"name": "chat", "namespace": "space", "uid": "u1", "generation": 1},
    "spec": {"scene": "cpu", "maxSeqLen": 256, "model": {"uri": "pvc://weights", "path": "a.gguf"},
             "prefill": {"replicas": 1}, "decode": {"replicas": 1}}})");
  // By plural, then name.
  std::map<std::string_view, std::map<std::string, Json>> objects;
  // What leaders have said, by pod UID.
  std::map<std::string, AgentReport> reports;
  std::vector<LostPod> lost_pods;
  // Whether a deleted pod stays, terminating, until the test removes it.
  bool pods_linger = false;
  bool serves_scalers = true;
  bool serves_pod_groups = true;
  Renderer renderer;
  int objects_made = 0;
  kube::WallTime now = *kube::ParseTime("2030-01-01T00:00:00Z");

  Json& spec() { return deployment["spec"]; }
  std::map<std::string, Json>& pods() { return objects[kube::kPods.plural]; }

  Intent Resolve() {
    const api::Parsed parsed = api::ParsePDDeployment(deployment, renderer.scenes);
    return ResolveIntent(deployment, parsed.deployment.value(), Observe(), renderer);
  }

  render::Rendering Render() { return Resolve().rendering; }

  // In the latest life of the instance that the current spec asks for.
  Json& Pod(api::Role role, int index = 0, int member = 0) {
    const render::Rendering rendering = Render();
    const Observed observed = Observe();
    const int life = Census(rendering, observed.pods).Of(role).wanted.at(index).life.number;
    return pods().at(render::PodName(render::RoleOf(rendering, role), index, member, life));
  }

  Observed Observe() {
    Observed observed{.lost_pods = lost_pods,
                      .serves_scalers = serves_scalers,
                      .serves_pod_groups = serves_pod_groups};
    for (const auto& entry : objects[kube::kDisruptionBudgets.plural]) {
      observed.budgets.push_back(ObserveSpec(entry.second));
    }
    for (const auto& entry : objects[kube::kSecrets.plural]) {
      observed.secrets.push_back(ObserveSecret(entry.second));
    }
    for (const auto& entry : objects[kube::kNetworkPolicies.plural]) {
      observed.network_policies.push_back(ObserveSpec(entry.second));
    }
    for (const auto& entry : objects[kScalers.plural]) {
      observed.scalers.push_back(ObserveScaler(entry.second));
    }
    for (const auto& entry : objects[kube::kPodGroups.plural]) {
      observed.pod_groups.push_back(ObservePodGroup(entry.second));
    }
    for (const auto& entry : objects[kube::kConfigMaps.plural]) {
      observed.config_maps.push_back(ObserveConfigMap(entry.second));
    }
    for (const auto& entry : objects[kube::kServices.plural]) {
      observed.services.push_back(ObserveService(entry.second));
    }
    for (const auto& entry : pods()) {
      ObservedPod& pod = observed.pods.emplace_back(ObservePod(entry.second));
      if (const auto report = reports.find(pod.meta.uid); report != reports.end()) {
        pod.report = std::make_shared<const AgentReport>(report->second);
      }
    }
    return observed;
  }

  void Apply(const Action& action) {
    auto& named = objects[action.resource.plural];
    const std::string& name = action.target.key.name;
    EXPECT_EQ(named.contains(name), action.verb != Verb::kCreate) << name;
    if (action.verb == Verb::kDelete && action.resource == kube::kPods && pods_linger) {
      named[name]["metadata"]["deletionTimestamp"] = kube::FormatTime(now + kGracePeriod);
    } else if (action.verb == Verb::kDelete) {
      named.erase(name);
    } else {
      named[name].merge_patch(action.verb == Verb::kSetStatus ? Json{{"status", action.body}}
                                                              : action.body);
      named[name]["metadata"].emplace("creationTimestamp", kube::FormatTime(now));
      named[name]["metadata"].emplace("uid", "object-" + std::to_string(++objects_made));
    }
    if (action.resource == kube::kSecrets) {
      Seal(named[name]);
    }
  }

  Plan Pass() {
    Plan plan =
        PlanActions(Resolve(), Observe(), ReadRecoveries(kube::At(deployment, {"status"})), now);
    for (const Action& action : plan.actions) {
      Apply(action);
    }
    return plan;
  }

  StatusPlan Publish(const std::optional<Problem>& refusal = {}) {
    StatusPlan status = PlanStatus(deployment, Resolve(), Observe(), refusal, now);
    deployment["status"] = status.status;
    return status;
  }

  // Such as "False Starting".
  [[nodiscard]] std::string Verdict(std::string_view type) const {
    const Json& condition = FindCondition(deployment["status"], type);
    return kube::TextAt(condition, {"status"}) + " " + kube::TextAt(condition, {"reason"});
  }

  void MakeReady(Json& pod) const {
    pod["spec"]["nodeName"] = "node";
    if (!ObservePod(pod).ready_since) {
      const Json ready = {
          {"type", "Ready"}, {"status", "True"}, {"lastTransitionTime", kube::FormatTime(now)}};
      pod["status"] = {{"phase", "Running"}, {"conditions", Json::array({ready})}};
    }
  }

  // Lets every pod become ready and enough time pass, until nothing is left to do.
  void Settle() {
    for (int round = 0; round < 50; ++round) {
      for (auto& entry : pods()) {
        MakeReady(entry.second);
      }
      now += kHandoverDelay;
      if (Pass().actions.empty()) {
        return;
      }
    }
    FAIL() << "the plan never ran out of actions";
  }
};

}  // namespace tandem::plan::testing
