#include "operator/render/services.h"

#include <fmt/core.h>

#include "operator/render/labels.h"
#include "operator/render/object.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// Both Services have a suffix, so no name can make one deployment's collide with another's.
std::string RouterName(const api::PDDeployment& deployment) {
  return deployment.name + "-router";
}

json OnePort(std::string_view name, int port, int target_port) {
  const json entry = {
      {"name", name}, {"port", port}, {"targetPort", target_port}, {"protocol", "TCP"}};
  return json::array({entry});
}

}  // namespace

json RouterService(const api::PDDeployment& deployment) {
  const api::Router& router = deployment.spec.router;
  json service = OwnedObject(deployment, "Service");
  service["metadata"]["name"] = RouterName(deployment);
  service["spec"] = {
      {"type", router.service_type},
      {"selector", RoleLabels(deployment, api::Role::kRouter)},
      {"ports", OnePort(kRouterPortName, router.service_port, kRouterPort)},
  };
  service["spec"]["ports"][0]["appProtocol"] = RouterScheme(deployment.spec);
  return service;
}

std::string RouterUrl(const api::PDDeployment& deployment) {
  return fmt::format("{}://{}.{}.svc:{}/v1", RouterScheme(deployment.spec), RouterName(deployment),
                     deployment.namespace_name, deployment.spec.router.service_port);
}

std::string InstancesName(const api::PDDeployment& deployment) {
  return deployment.name + "-instances";
}

json InstancesService(const api::PDDeployment& deployment) {
  json service = OwnedObject(deployment, "Service");
  service["metadata"]["name"] = InstancesName(deployment);
  service["spec"] = {
      {"clusterIP", "None"},
      // Routers judge health themselves, and must keep sight of an instance while it drains.
      // Followers must find a leader that cannot be ready without them.
      {"publishNotReadyAddresses", true},
      {"selector", {{kDeploymentLabel, deployment.name}, {kLeaderLabel, "true"}}},
      {"ports", OnePort("grpc", kAgentPort, kAgentPort)},
  };
  return service;
}

std::string InstancesAddress(const api::PDDeployment& deployment) {
  return fmt::format("{}.{}.svc:{}", InstancesName(deployment), deployment.namespace_name,
                     kAgentPort);
}

const char* RouterScheme(const api::Spec& spec) {
  return spec.tls.secrets.contains("infer") ? "https" : "http";
}

json NetworkPolicy(const api::PDDeployment& deployment) {
  const api::NetworkPolicy& settings = deployment.spec.network_policy;
  if (!settings.enabled) {
    return nullptr;
  }
  const auto ports = [](const json& port) {
    return json::array({{{"protocol", "TCP"}, {"port", port}}});
  };
  json own_pods;
  own_pods["podSelector"]["matchLabels"][kDeploymentLabel] = deployment.name;
  // On any port, since an engine's ranks choose their own.
  const json peers = {{"from", json::array({own_pods})}};
  // It is read-only, and the API server reads it from an address that no selector can name.
  const json probes = {{"ports", ports(kProbePort)}};
  // By name, which only a router's pods have.
  json clients = {{"ports", ports(kRouterPortName)}};
  for (const std::string& name : settings.client_namespaces) {
    json source;
    source["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] = name;
    clients["from"].push_back(source);
  }
  json policy = OwnedObject(deployment, "NetworkPolicy", "networking.k8s.io/v1");
  policy["metadata"]["name"] = deployment.name + "-pods";
  policy["spec"] = own_pods;
  policy["spec"]["policyTypes"] = json::array({"Ingress"});
  policy["spec"]["ingress"] = json::array({peers, probes, clients});
  return policy;
}

}  // namespace tandem::render
