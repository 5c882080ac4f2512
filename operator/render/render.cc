#include "operator/render/render.h"

#include <fmt/core.h>

#include <utility>

#include "operator/api/engine.h"
#include "operator/api/overlay.h"
#include "operator/render/adapters.h"
#include "operator/render/companions.h"
#include "operator/render/engine.h"
#include "operator/render/labels.h"
#include "operator/render/launch.h"
#include "operator/render/names.h"
#include "operator/render/object.h"
#include "operator/render/placement.h"
#include "operator/render/pods.h"
#include "operator/render/secrets.h"
#include "operator/render/services.h"

namespace tandem::render {
namespace {

using api::Role;
using nlohmann::json;

json AgentConfigMap(const api::PDDeployment& deployment, Role role, const std::string& revision) {
  const api::Spec& spec = deployment.spec;
  const EngineRenderer& engine = RendererOf(spec.engine);
  const ModelPaths paths = {engine.ModelPath(spec, role), engine.AdapterFolder(spec)};
  const json config = AgentConfig(deployment, role, revision, paths);
  json config_map = OwnedObject(deployment, "ConfigMap");
  config_map["immutable"] = true;
  config_map["data"] = engine.Files(spec, role);
  config_map["data"][kAgentConfigKey] = config.dump();
  config_map["metadata"]["name"] =
      fmt::format("{}-{}-{}", deployment.name, api::RoleName(role), ShortHash(config_map["data"]));
  config_map["metadata"]["labels"].update(RoleLabels(deployment, role));
  return config_map;
}

RoleRendering RenderRole(const api::PDDeployment& deployment, Role role, json pod_spec,
                         const json& extra_labels) {
  const api::PodSet& pods = api::PodsOf(deployment.spec, role);
  json pod = OwnedObject(deployment, "Pod");
  pod["metadata"]["labels"].update(RoleLabels(deployment, role));
  pod["metadata"]["labels"].update(extra_labels);
  pod["spec"] = std::move(pod_spec);
  ApplyTemplates(deployment.spec, role, pod);
  ApplyPlacement(deployment.spec, role, pod);
  json pod_group = PodGroupTemplate(deployment, role, pod);

  // Without the owner's uid, a file renders to the same names as the live object.
  const std::string hash = ShortHash({WithoutOwner(pod), WithoutOwner(pod_group)});
  pod["metadata"]["labels"][kTemplateHashLabel] = hash;
  const int members =
      role == Role::kRouter ? 1 : api::EngineRoleOf(deployment.spec, role).layout.pods;
  return {.role = role,
          .replicas = pods.replicas,
          .scaler = pods.has_scaler ? Scaler(deployment, role) : json(),
          .disruption_budget = DisruptionBudget(deployment, role, pods.replicas * members),
          .pods_per_replica = members,
          .template_hash = hash,
          .pod_template = std::move(pod),
          .pod_group_template = std::move(pod_group)};
}

RoleRendering RenderEngineRole(const api::PDDeployment& deployment, Role role,
                               const std::string& revision, const json& config_map,
                               const Options& options) {
  const std::string config_map_name = config_map.at("metadata").at("name");
  const int members = api::EngineRoleOf(deployment.spec, role).layout.pods;
  json labels = {{kRevisionLabel, revision}};
  if (members > 1) {
    labels[kMembersLabel] = std::to_string(members);
  }
  RoleRendering rendering = RenderRole(
      deployment, role, EnginePodSpec(deployment, role, config_map_name, options), labels);
  if (LinksPods(deployment.spec, role)) {
    rendering.leaders_service = InstancesName(deployment);
    rendering.leaders_address = InstancesAddress(deployment);
  }
  return rendering;
}

std::string NameOfLife(const RoleRendering& role, int index, int life) {
  const std::string deployment = role.pod_template.at("metadata").at("labels").at(kDeploymentLabel);
  return LifeName(deployment, {role.role, role.template_hash, index, life});
}

// The labels that select the pods of one life.
json LifeLabels(const RoleRendering& role, int index, int life) {
  const json& labels = role.pod_template.at("metadata").at("labels");
  return {{kDeploymentLabel, labels.at(kDeploymentLabel)},
          {kRoleLabel, api::RoleName(role.role)},
          {kTemplateHashLabel, role.template_hash},
          {kIndexLabel, std::to_string(index)},
          {kLifeLabel, std::to_string(life)}};
}

// Each life's leader has a DNS name of its own, so pods never link up with those of another.
void LinkToLeader(const RoleRendering& role, int index, int member, int life, json& pod_spec) {
  const std::string leader = PodName(role, index, 0, life);
  if (member == 0) {
    pod_spec["hostname"] = leader;
    pod_spec["subdomain"] = role.leaders_service;
  }
  for (const std::string& argument : MemberArguments(NameOfLife(role, index, life), member,
                                                     leader + "." + role.leaders_address)) {
    pod_spec["containers"][0]["command"].push_back(argument);
  }
}

}  // namespace

Rendering Render(const api::PDDeployment& deployment, const Options& options) {
  const api::Spec& spec = deployment.spec;
  const std::string revision = Revision(spec, spec.image.empty() ? options.image : spec.image);
  const json prefill_config = AgentConfigMap(deployment, Role::kPrefill, revision);
  const json decode_config = AgentConfigMap(deployment, Role::kDecode, revision);
  return {
      .revision = revision,
      .url = RouterUrl(deployment),
      .config_maps = {prefill_config, decode_config},
      .services = {RouterService(deployment), InstancesService(deployment)},
      .issued_secret = IssuedSecret(deployment),
      .network_policy = NetworkPolicy(deployment),
      .prefill = RenderEngineRole(deployment, Role::kPrefill, revision, prefill_config, options),
      .decode = RenderEngineRole(deployment, Role::kDecode, revision, decode_config, options),
      .router =
          RenderRole(deployment, Role::kRouter, RouterPodSpec(deployment, options), json::object()),
      .budget = {.max_restarts = spec.max_restarts,
                 .window = std::chrono::seconds(spec.restart_window_seconds),
                 .max_replacements = spec.max_replacements},
      .rollout = spec.rollout,
      .adapters = AdapterOrder(spec.model.adapters),
  };
}

const RoleRendering& RoleOf(const Rendering& rendering, Role role) {
  if (role == Role::kRouter) {
    return rendering.router;
  }
  return role == Role::kPrefill ? rendering.prefill : rendering.decode;
}

RoleRendering& RoleOf(Rendering& rendering, Role role) {
  if (role == Role::kRouter) {
    return rendering.router;
  }
  return role == Role::kPrefill ? rendering.prefill : rendering.decode;
}

const json& ConfigMapOf(const Rendering& rendering, Role role) {
  return rendering.config_maps.at(role == Role::kPrefill ? 0 : 1);
}

json& ConfigMapOf(Rendering& rendering, Role role) {
  return rendering.config_maps.at(role == Role::kPrefill ? 0 : 1);
}

std::string PodName(const RoleRendering& role, int index, int member, int life) {
  const std::string instance = NameOfLife(role, index, life);
  return role.pods_per_replica > 1 ? fmt::format("{}-{}", instance, member) : instance;
}

json PodLabels(const RoleRendering& role, int index, int member, int life) {
  json labels = role.pod_template.at("metadata").at("labels");
  labels.update(LifeLabels(role, index, life));
  if (role.role != Role::kRouter) {
    labels[kLeaderLabel] = member == 0 ? "true" : "false";
  }
  if (role.pods_per_replica > 1) {
    labels[kMemberLabel] = std::to_string(member);
  }
  return labels;
}

json MakePod(const RoleRendering& role, int index, int member, int life) {
  json pod = role.pod_template;
  pod["metadata"]["name"] = PodName(role, index, member, life);
  pod["metadata"]["labels"] = PodLabels(role, index, member, life);
  if (!role.leaders_service.empty()) {
    LinkToLeader(role, index, member, life, pod["spec"]);
  }
  PlaceInLife(NameOfLife(role, index, life), LifeLabels(role, index, life), pod);
  return pod;
}

json MakePodGroup(const RoleRendering& role, int index, int life) {
  json pod_group = role.pod_group_template;
  pod_group["metadata"]["name"] = NameOfLife(role, index, life);
  pod_group["metadata"]["labels"].update(LifeLabels(role, index, life));
  return pod_group;
}

int RanksPerPodOf(const json& config_map) {
  const json& text =
      api::ValueAt(config_map, json::json_pointer("/data") / std::string(kAgentConfigKey));
  const json config = json::parse(text.is_string() ? text.get<std::string>() : "", nullptr, false);
  for (const api::EngineRules& engine : api::AllEngines()) {
    const json& ranks =
        api::ValueAt(config, json::json_pointer() / std::string(engine.name) / "ranksPerPod");
    if (ranks.is_number_unsigned() && ranks <= api::kRanksPerPodRange.max) {
      return ranks;
    }
  }
  return 1;
}

std::vector<json> AllObjects(const Rendering& rendering) {
  std::vector<json> objects = rendering.config_maps;
  objects.insert(objects.end(), rendering.services.begin(), rendering.services.end());
  for (const json& optional : {rendering.issued_secret, rendering.network_policy}) {
    if (!optional.is_null()) {
      objects.push_back(optional);
    }
  }
  for (const Role role : api::kRoles) {
    const RoleRendering& pods = RoleOf(rendering, role);
    if (!pods.scaler.is_null()) {
      objects.push_back(pods.scaler);
    }
    objects.push_back(pods.disruption_budget);
    for (int index = 0; index < pods.replicas; ++index) {
      if (!pods.pod_group_template.is_null()) {
        objects.push_back(MakePodGroup(pods, index));
      }
      for (int member = 0; member < pods.pods_per_replica; ++member) {
        objects.push_back(MakePod(pods, index, member));
        GiveAdapters(rendering.adapters.value_or(""), objects.back());
      }
    }
  }
  return objects;
}

}  // namespace tandem::render
