#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "common/result.h"
#include "operator/kube/config.h"
#include "operator/kube/timestamp.h"

namespace tandem::kube {

// A token, a certificate with its key, or both.
struct ExecCredential {
  std::string token;
  std::string certificate;
  std::string key;
  std::optional<WallTime> expiry;
};

// Runs a credential plugin for up to a minute, with our stderr and no stdin. `authority` is PEM.
Result<ExecCredential> RunExecPlugin(const ExecPlugin& plugin, const Endpoint& endpoint,
                                     const std::string& authority, const std::stop_token& stop);

}  // namespace tandem::kube
