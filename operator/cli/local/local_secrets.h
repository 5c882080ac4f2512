#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "common/scratch_folder.h"
#include "operator/api/types.h"

namespace tandem::cli {

// What stands in for a spec's Secrets without a cluster, as the flags that name their folders.
struct LocalSecrets {
  // Each that the spec names must be a folder in `folder`. Certificates that the operator would
  // issue are made in `scratch`.
  static Result<LocalSecrets> Find(const api::Spec& spec, const std::string& folder,
                                   const ScratchFolder& scratch);

  // For the agents and the router. Empty without mutual TLS.
  std::string pod_flag;
  std::vector<std::string> router_flags;
};

}  // namespace tandem::cli
