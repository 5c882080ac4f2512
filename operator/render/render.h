#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "operator/api/types.h"

// Pure and deterministic. Every object is complete (apiVersion, kind, name, namespace, labels), and
// has a controller reference to the deployment when that has a uid.
namespace tandem::render {

struct Options {
  // Tandem's own image: routers, init containers, and the default for spec.image.
  std::string image = "localhost/tandem:dev";
  // For the containers that run `image`.
  std::string image_pull_policy = "IfNotPresent";
};

struct RoleRendering {
  api::Role role = api::Role::kPrefill;
  int replicas = 0;
  // Its PDScaler. Null if the spec gives the count.
  nlohmann::json scaler;
  // Its PodDisruptionBudget, as for `replicas` instances that are all ready.
  nlohmann::json disruption_budget;
  int pods_per_replica = 1;
  // The headless Service in which each leader has a DNS name, and its HOST:PORT. Both are empty
  // unless followers dial their leader.
  std::string leaders_service;
  std::string leaders_address;
  // Changes exactly when this role's pods must be replaced; replica counts are not in it.
  std::string template_hash;
  // A Pod without a name, or the labels and flags that tell pods apart. MakePod adds them.
  nlohmann::json pod_template = nlohmann::json::object();
  // The same of a PodGroup. Null without gang scheduling.
  nlohmann::json pod_group_template;
};

// From spec.recovery: when the operator replaces an instance, and when it stops doing so.
struct RecoveryBudget {
  int max_restarts = 0;
  std::chrono::seconds window{0};
  int max_replacements = 0;
};

struct Rendering {
  // The hash of all that prefill and decode must agree on.
  std::string revision;
  // The base URL for OpenAI clients inside the cluster.
  std::string url;
  // One for prefill and one for decode, immutable and named by content. A pod names its own in
  // spec.volumes[].configMap.name.
  std::vector<nlohmann::json> config_maps;
  // The router's, NAME-router, and the headless one over the instances, NAME-instances.
  std::vector<nlohmann::json> services;
  // The Secret whose certificates the operator issues, without its data. Null for none.
  nlohmann::json issued_secret;
  // Null for none.
  nlohmann::json network_policy;
  RoleRendering prefill;
  RoleRendering decode;
  RoleRendering router;
  RecoveryBudget budget;
  api::Rollout rollout;
  // The leaders' adapter order, which no template hash covers. Nothing leaves them theirs.
  std::optional<std::string> adapters;
};

Rendering Render(const api::PDDeployment& deployment, const Options& options);

const RoleRendering& RoleOf(const Rendering& rendering, api::Role role);
RoleRendering& RoleOf(Rendering& rendering, api::Role role);

// `role` is prefill or decode.
const nlohmann::json& ConfigMapOf(const Rendering& rendering, api::Role role);
nlohmann::json& ConfigMapOf(Rendering& rendering, api::Role role);

// The name of that life of the instance (see names.h), then -MEMBER in an instance of several pods;
// always a DNS label. Member 0 is the leader.
std::string PodName(const RoleRendering& role, int index, int member = 0, int life = 0);

nlohmann::json PodLabels(const RoleRendering& role, int index, int member, int life = 0);

nlohmann::json MakePod(const RoleRendering& role, int index, int member = 0, int life = 0);

// The role must have a `pod_group_template`.
nlohmann::json MakePodGroup(const RoleRendering& role, int index, int life = 0);

// The ranks in each pod that uses a rendered ConfigMap, whichever spec it was rendered from.
int RanksPerPodOf(const nlohmann::json& config_map);

// ConfigMaps, Services, the Secret and the policy, then each role's PDScaler, budget, and instances
// 0 to replicas - 1.
std::vector<nlohmann::json> AllObjects(const Rendering& rendering);

}  // namespace tandem::render
