#pragma once

#include <optional>
#include <string>

#include "common/exit_code.h"
#include "common/result.h"

namespace tandem::offline {

// Why a run has failed.
struct Failure {
  int exit_code = kExitFailure;
  std::string message;
};

// Nothing means that all is well.
using Outcome = std::optional<Failure>;

inline Failure Fail(const Error& error) {
  return {kExitFailure, error.message};
}

}  // namespace tandem::offline
