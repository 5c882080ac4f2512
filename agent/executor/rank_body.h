#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <vector>

#include "agent/executor/placement.h"
#include "common/process.h"

namespace tandem::agent {

// What runs a rank. The methods are those of ProcessTree.
class RankBody {
 public:
  virtual ~RankBody() = default;

  [[nodiscard]] virtual pid_t pid() const = 0;
  virtual std::optional<ExitStatus> Poll() = 0;
  virtual void AskToStop() = 0;
  virtual bool gone() = 0;
};

// The caller keeps its descriptors.
struct RankInheritance {
  int output = -1;
  int segment = -1;
  std::vector<int> links;
};

// A process of `command`, or a thread of ours if the placement has an `in_process`.
Result<std::unique_ptr<RankBody>> StartRankBody(const std::vector<std::string>& command,
                                                const Placement& placement,
                                                const RankInheritance& inheritance);

}  // namespace tandem::agent
