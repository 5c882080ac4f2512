#include "operator/render/pod_parts.h"

#include <algorithm>

#include "operator/render/services.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// Time for a program to stop its children and exit once its drain has run out.
constexpr int kExitAllowanceSeconds = 15;

json Probe(std::string_view path, int period_seconds, int failure_threshold) {
  return {
      {"httpGet", {{"path", path}, {"port", kProbePort}}},
      {"periodSeconds", period_seconds},
      {"failureThreshold", failure_threshold},
      // The default of 1 s fails on a node whose CPUs are busy computing.
      {"timeoutSeconds", 5},
  };
}

}  // namespace

std::string Literal(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    escaped.append(letter == '$' ? 2 : 1, letter);
  }
  return escaped;
}

json BasePodSpec(const api::Spec& spec) {
  const json security = {
      {"runAsNonRoot", true},
      {"runAsUser", kUserId},
      {"runAsGroup", kUserId},
      {"seccompProfile", {{"type", "RuntimeDefault"}}},
  };
  return {
      {"automountServiceAccountToken", false},
      {"enableServiceLinks", false},
      {"restartPolicy", "Always"},
      {"terminationGracePeriodSeconds", spec.drain_timeout_seconds + kExitAllowanceSeconds},
      {"securityContext", security},
  };
}

json Container(std::string_view name, const Options& options,
               const std::vector<std::string>& command) {
  const json security = {
      {"allowPrivilegeEscalation", false},
      {"readOnlyRootFilesystem", true},
      {"capabilities", {{"drop", json::array({"ALL"})}}},
  };
  json container = {
      {"name", name},
      {"image", options.image},
      {"imagePullPolicy", options.image_pull_policy},
      {"securityContext", security},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
  };
  for (const std::string& word : command) {
    container["command"].push_back(Literal(word));
  }
  return container;
}

void AddPortsAndProbes(json& container, std::string_view port_name, int port) {
  container["ports"].push_back({{"name", port_name}, {"containerPort", port}});
  container["ports"].push_back({{"name", "probes"}, {"containerPort", kProbePort}});
  container["readinessProbe"] = Probe("/readyz", 2, 3);
  // /healthz answers while the model loads and the agent bounds the load itself, so there is no
  // startup probe.
  container["livenessProbe"] = Probe("/healthz", 10, 6);
}

void AddEnv(json& container, const std::vector<api::EnvVar>& env) {
  for (const api::EnvVar& variable : env) {
    json& entries = container["env"];
    const auto same_name = [&](const json& entry) { return entry.at("name") == variable.name; };
    if (std::none_of(entries.begin(), entries.end(), same_name)) {
      entries.push_back({{"name", variable.name}, {"value", Literal(variable.value)}});
    }
  }
}

void Mount(json& container, std::string_view volume, std::string_view path, Access access) {
  json mount = {{"name", volume}, {"mountPath", path}};
  if (access == Access::kRead) {
    mount["readOnly"] = true;
  }
  container["volumeMounts"].push_back(mount);
}

void AddVolume(json& pod_spec, std::string_view name, std::string_view source,
               const json& settings) {
  pod_spec["volumes"].push_back({{"name", name}, {source, settings}});
}

}  // namespace tandem::render
