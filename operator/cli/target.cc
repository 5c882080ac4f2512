#include "operator/cli/target.h"

#include <iostream>

#include "common/exit_code.h"
#include "operator/api/names.h"
#include "operator/cli/local/local_source.h"
#include "operator/cli/status/cluster_source.h"
#include "operator/cli/status/report_text.h"

namespace tandem::cli {

int Refuse(const Error& error) {
  std::cerr << PrintableLine(error.message);
  return kExitFailure;
}

int Print(const std::string& text) {
  return std::cout << text << std::flush
             ? kExitOk
             : Refuse({Code::kUnavailable, "cannot write to standard output"});
}

Result<std::unique_ptr<Source>> OpenTarget(const Target& target) {
  if (!target.name.empty() && !api::IsDnsSubdomain(target.name)) {
    return Error{Code::kInvalidArgument,
                 api::Quote(target.name) + " cannot be the name of a PDDeployment"};
  }
  if (!target.namespace_name.empty() && !api::IsDnsLabel(target.namespace_name)) {
    return Error{Code::kInvalidArgument,
                 api::Quote(target.namespace_name) + " cannot be the name of a namespace"};
  }
  if (target.local) {
    return MakeLocalSource(target.namespace_name);
  }
  kube::ConfigSources sources = kube::SourcesFromEnvironment();
  sources.kubeconfig = target.kubeconfig;
  sources.context = target.context;
  Result<kube::Config> config = kube::LoadConfig(sources);
  if (!config.ok()) {
    const bool has_none = config.error().code == Code::kNotFound && target.kubeconfig.empty();
    return Error{config.error().code,
                 config.error().message + (has_none ? "; for tandem up, pass --local" : "")};
  }
  if (!target.namespace_name.empty()) {
    config->namespace_name = target.namespace_name;
  }
  return MakeClusterSource(*config);
}

}  // namespace tandem::cli
