#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "operator/api/agent_status.h"
#include "operator/kube/timestamp.h"

// What `tandem status` has found out, from a cluster or from `tandem up`.
namespace tandem::cli {

// Under `tandem up`, an agent or the router.
struct PodReport {
  std::string name;
  // On a cluster, the instance's name, which outlasts its pods.
  std::string instance;
  std::string node;
  bool ready = false;
  int restarts = 0;
  // What keeps it from being ready, if that is known.
  std::string problem;
  // These two only under `tandem up`. The pid is 0 while it has no process.
  int pid = 0;
  std::string probe_address;
};

// Why an instance's leader has not told us its state.
enum class Silence { kUnreachable, kForbidden, kPending, kTerminating };

struct InstanceReport {
  std::string name;
  std::string role;
  // What its pods' names begin with, if that is no longer `name`.
  std::string life;
  // In a cluster: a rollout is to replace it.
  bool old = false;
  // By their place in the instance. One that does not exist has its name and a problem.
  std::vector<PodReport> pods;
  // Those of its earlier lives that have not gone yet.
  std::vector<PodReport> former_pods;
  std::optional<api::AgentStatus> leader;
  // These two matter only without `leader`.
  Silence silence = Silence::kUnreachable;
  std::string leader_error;
  int replacements = 0;
  // Why it is no longer replaced. Empty unless it is held.
  std::string held;
  // RFC 3339. Empty unless it has failed and waits for its replacement.
  std::string replace_at;
  // Its old pods are ending.
  bool replacing = false;
};

struct FailureReport {
  std::string instance;
  std::string pod;
  std::string node;
  // The leader's run that `cause.id` counts in. Empty if no leader has reported it.
  std::string run;
  api::AgentFailure cause;
  // The operator says that it began a trouble which is not over.
  bool began_open_trouble = false;
};

// The operator's counts of one role's instances.
struct RoleReport {
  std::string name;
  int desired = 0;
  int existing = 0;
  int ready = 0;
  int updated = 0;
  // The PDScaler that sets `desired`. Empty if the spec does.
  std::string scaler;
};

struct DeploymentReport {
  std::string name;
  std::string namespace_name;
  std::string url;
  // Of `tandem up`; 0 in a cluster.
  int pid = 0;
  // Whether a request can be served, and whether all is as the spec asks.
  bool available = false;
  bool ready = false;
  // The operator refuses its spec, and so rolls nothing out.
  bool refused = false;
  // Why it is not ready, and what could not be found out.
  std::vector<std::string> notes;
  // Empty under `tandem up`, and until the operator has counted.
  std::vector<RoleReport> roles;
  // The operator would render the spec otherwise than the pods have it.
  bool newer_rendering = false;
  std::vector<InstanceReport> instances;
  std::vector<PodReport> routers;
  // Those that were replaced and have not gone yet.
  std::vector<PodReport> former_routers;
  // Oldest first.
  std::vector<FailureReport> failures;
};

using Reports = std::vector<DeploymentReport>;

// The leader's word for it, or Held, Replacing, Pending, Down, Terminating, Unreachable or Unknown.
std::string_view StateOf(const InstanceReport& instance);

// Whether its leader says that some of its ranks serve.
bool Serves(const InstanceReport& instance);

// Notes what the leader of `instance`, which is one of the deployment's, has answered.
void AddLeaderAnswer(DeploymentReport& deployment, InstanceReport& instance,
                     Result<api::AgentStatus> answer);

// Whether some instance is held, or waits for its replacement.
bool CanBeResumed(const DeploymentReport& deployment);

// What resuming does to the deployment, in a sentence.
std::string DescribeResumption(const DeploymentReport& deployment);

// Its name and its state, with the reason if it has failed.
std::string DescribeAdapter(const api::AdapterStatus& adapter);

// The command that makes held instances try again.
std::string ResumeCommand(const DeploymentReport& deployment);

}  // namespace tandem::cli
