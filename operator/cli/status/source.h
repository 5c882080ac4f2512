#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

// Where deployments run: a namespace of a cluster, or this user's `tandem up` processes.
class Source {
 public:
  virtual ~Source() = default;

  // Those called `name`, of which there must be one, or all if that is empty. What cannot be found
  // out about a deployment is noted in its report.
  virtual Result<Reports> Gather(const std::string& name) = 0;

  // Makes the held instances of `name` try again. Returns sentences that say what was done.
  virtual Result<std::vector<std::string>> Resume(const std::string& name) = 0;

  // The sentence to show when there are no deployments.
  [[nodiscard]] virtual std::string DescribeEmpty() const = 0;
};

}  // namespace tandem::cli
