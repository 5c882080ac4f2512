#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"
#include "common/result.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

// One of those that an agent serves on its probe port.
struct Page {
  std::string_view path;
  std::size_t max_bytes = 0;
  Duration timeout;
};

// Where deployments run: a namespace of a cluster, or this user's `tandem up` processes.
class Source {
 public:
  virtual ~Source() = default;

  // Those called `name`, of which there must be one, or all if that is empty. What cannot be found
  // out about a deployment is noted in its report.
  virtual Result<Reports> Gather(const std::string& name) = 0;

  // Makes the held instances of `name` try again. Returns sentences that say what was done.
  virtual Result<std::vector<std::string>> Resume(const std::string& name) = 0;

  // Leaves a command where the instance's leader will find it, in place of the last one.
  virtual Status Command(const DeploymentReport& deployment, const InstanceReport& instance,
                         const std::string& command) = 0;

  // Several threads may call it at once.
  virtual Result<std::string> ReadPage(const PodReport& pod, const Page& page) = 0;

  Result<std::string> ReadStatus(const PodReport& leader, Duration timeout) {
    return ReadPage(leader, {api::kAgentStatusPath, api::kMaxAgentStatusBytes, timeout});
  }

  // The sentence to show when there are no deployments.
  [[nodiscard]] virtual std::string DescribeEmpty() const = 0;
};

}  // namespace tandem::cli
