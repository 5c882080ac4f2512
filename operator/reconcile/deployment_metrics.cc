#include "operator/reconcile/deployment_metrics.h"

#include <map>
#include <nlohmann/json.hpp>

#include "operator/kube/fields.h"
#include "operator/plan/failure.h"

namespace tandem::reconcile {
namespace {

using kube::TextAt;
using metrics::Snapshot;
using nlohmann::json;

constexpr Snapshot::Metric kCondition = {"tandem_operator_deployment_condition",
                                         "1 while the PDDeployment's condition is True."};
constexpr Snapshot::Metric kLastFailure = {
    "tandem_operator_deployment_last_failure_timestamp_seconds",
    "When the latest failure of this reason in the PDDeployment's status happened."};

}  // namespace

void DescribeDeployment(const json& deployment, Snapshot& snapshot) {
  const auto labelled = [&](Snapshot::Labels labels) {
    labels.push_back({"namespace", TextAt(deployment, {"metadata", "namespace"})});
    labels.push_back({"pddeployment", TextAt(deployment, {"metadata", "name"})});
    return labels;
  };
  for (const json& condition : kube::At(deployment, {"status", "conditions"})) {
    snapshot.Add(kCondition, labelled({{"condition", TextAt(condition, {"type"})}}),
                 TextAt(condition, {"status"}) == "True" ? 1 : 0);
  }
  std::map<std::string, plan::Failure> latest_by_reason;
  for (const plan::Failure& failure : plan::ReadFailures(kube::At(deployment, {"status"}))) {
    plan::Failure& latest = latest_by_reason[failure.reason];
    latest = failure.time >= latest.time ? failure : latest;
  }
  for (const auto& [reason, failure] : latest_by_reason) {
    snapshot.Add(kLastFailure,
                 labelled({{"reason", reason},
                           {"rank", failure.rank ? std::to_string(*failure.rank) : ""},
                           {"failed_pod", failure.pod},
                           {"failed_node", failure.node}}),
                 std::chrono::duration<double>(failure.time.time_since_epoch()).count());
  }
}

}  // namespace tandem::reconcile
