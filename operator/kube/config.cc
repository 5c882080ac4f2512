#include "operator/kube/config.h"

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "common/files.h"
#include "operator/kube/kubeconfig.h"

namespace tandem::kube {
namespace {

constexpr size_t kMaxNamespaceBytes = 63;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool Exists(const std::string& path) {
  std::error_code unreadable;
  // A file that cannot be examined counts as present, so that reading it reports why.
  return std::filesystem::exists(path, unreadable) || unreadable;
}

// Like kubectl, this passes over files that do not exist.
Result<Config> LoadList(const ConfigSources& sources) {
  std::vector<std::string> paths;
  std::istringstream list(sources.kubeconfig_list);
  for (std::string path; std::getline(list, path, ':');) {
    if (Exists(path)) {
      paths.push_back(path);
    }
  }
  if (paths.empty()) {
    return Error{Code::kNotFound, "no file in KUBECONFIG exists: " + sources.kubeconfig_list};
  }
  return LoadKubeconfig(paths, sources.context);
}

Config InCluster(const ConfigSources& sources) {
  const bool is_ipv6 = sources.service_host.find(':') != std::string::npos;
  const std::string host = is_ipv6 ? "[" + sources.service_host + "]" : sources.service_host;
  Config config;
  config.endpoint.url = "https://" + host + ":" + sources.service_port;
  config.authority.file = sources.service_account_folder + "/ca.crt";
  config.token.file = sources.service_account_folder + "/token";
  const auto own = ReadFile(sources.service_account_folder + "/namespace", kMaxNamespaceBytes);
  if (own.ok() && !own->empty()) {
    config.namespace_name = *own;
  }
  return config;
}

}  // namespace

ConfigSources SourcesFromEnvironment() {
  return {.kubeconfig_list = Variable("KUBECONFIG"),
          .home = Variable("HOME"),
          .service_host = Variable("KUBERNETES_SERVICE_HOST"),
          .service_port = Variable("KUBERNETES_SERVICE_PORT")};
}

Result<Config> LoadConfig(const ConfigSources& sources) {
  if (!sources.kubeconfig.empty()) {
    return LoadKubeconfig({sources.kubeconfig}, sources.context);
  }
  if (!sources.kubeconfig_list.empty()) {
    return LoadList(sources);
  }
  // A context names part of a kubeconfig: whoever gives one does not mean the pod's own cluster.
  if (sources.context.empty() && !sources.service_host.empty() && !sources.service_port.empty()) {
    return InCluster(sources);
  }
  const std::string default_path = sources.home + "/.kube/config";
  if (!Exists(default_path)) {
    return Error{Code::kNotFound, "found no cluster: " + default_path +
                                      " does not exist; pass --kubeconfig or set KUBECONFIG"};
  }
  return LoadKubeconfig({default_path}, sources.context);
}

}  // namespace tandem::kube
