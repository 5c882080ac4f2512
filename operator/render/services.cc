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
      {"ports", OnePort("http", router.service_port, kRouterPort)},
  };
  return service;
}

std::string RouterUrl(const api::PDDeployment& deployment) {
  return fmt::format("http://{}.{}.svc:{}/v1", RouterName(deployment), deployment.namespace_name,
                     deployment.spec.router.service_port);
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

}  // namespace tandem::render
