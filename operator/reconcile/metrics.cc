#include "operator/reconcile/metrics.h"

#include <string>

namespace tandem::reconcile {
namespace {

prometheus::Family<prometheus::Counter>& Counters(prometheus::Registry& registry,
                                                  const std::string& name,
                                                  const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Gauge& Gauge(prometheus::Registry& registry, const std::string& name,
                         const std::string& help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
}

}  // namespace

Metrics::Metrics()
    : registry_(std::make_shared<prometheus::Registry>()),
      requests_(Counters(*registry_, "tandem_operator_api_requests_total",
                         "Finished requests to the API server. Code 0 means no whole answer.")),
      passes_(
          Counters(*registry_, "tandem_operator_reconciles_total", "Passes over a PDDeployment.")),
      pass_seconds_(
          Counters(*registry_, "tandem_operator_reconcile_seconds_total", "Time spent in passes.")
              .Add({})),
      deployments_(
          Gauge(*registry_, "tandem_operator_deployments", "PDDeployments that it watches.")),
      queue_depth_(
          Gauge(*registry_, "tandem_operator_queue_depth", "PDDeployments that wait for a pass.")),
      leading_(Gauge(*registry_, "tandem_operator_leader",
                     "1 in the replica that does the work, 0 in a standby.")),
      synced_(Gauge(*registry_, "tandem_operator_synced",
                    "1 once it leads and has listed all that it watches.")) {
  passes_.Add({{"result", "success"}});
  passes_.Add({{"result", "error"}});
}

void Metrics::CountRequest(std::string_view method, int status) {
  requests_.Add({{"method", std::string(method)}, {"code", std::to_string(status)}}).Increment();
}

void Metrics::CountPass(bool succeeded, double seconds) {
  passes_.Add({{"result", succeeded ? "success" : "error"}}).Increment();
  pass_seconds_.Increment(seconds);
}

void Metrics::SetSizes(size_t deployments, size_t queue_depth) {
  deployments_.Set(static_cast<double>(deployments));
  queue_depth_.Set(static_cast<double>(queue_depth));
}

void Metrics::SetLeading(bool leading) {
  leading_.Set(leading ? 1 : 0);
}

void Metrics::SetSynced() {
  synced_.Set(1);
}

}  // namespace tandem::reconcile
