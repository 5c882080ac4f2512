#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/result.h"

namespace tandem::kube {

// A secret or a certificate, given in place or as a file. A file is read again as it rotates.
struct Material {
  std::string data;
  std::string file;

  [[nodiscard]] bool empty() const { return data.empty() && file.empty(); }
};

struct Endpoint {
  // http or https. It may have a path, which then precedes every request's.
  std::string url;
  // The name to verify, when that is not the URL's host.
  std::string tls_server_name;
  bool skip_verification = false;
};

struct ExecPlugin {
  std::string api_version;
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::string install_hint;
  bool provide_cluster_info = false;
  // JSON from the cluster's exec extension, or empty.
  std::string cluster_config;
};

// Where the API server is, and who we are to it.
struct Config {
  Endpoint endpoint;
  // The only roots to trust. Empty for the system's.
  Material authority;
  Material token;
  Material certificate;
  Material key;
  std::optional<ExecPlugin> exec;
  // The context's, or our pod's.
  std::string namespace_name = "default";
};

struct ConfigSources {
  // --kubeconfig and --context.
  std::string kubeconfig;
  std::string context;
  // KUBECONFIG, HOME, KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT.
  std::string kubeconfig_list;
  std::string home;
  std::string service_host;
  std::string service_port;
  std::string service_account_folder = "/var/run/secrets/kubernetes.io/serviceaccount";
};

// Fills in the fields that come from environment variables.
ConfigSources SourcesFromEnvironment();

// Uses the first of: the explicit file, KUBECONFIG, the pod's service account, ~/.kube/config.
Result<Config> LoadConfig(const ConfigSources& sources);

}  // namespace tandem::kube
