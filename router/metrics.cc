#include "router/metrics.h"

namespace tandem::router {

RouterMetrics RouterMetrics::Register(prometheus::Registry& registry) {
  auto& requests = prometheus::BuildCounter()
                       .Name("tandem_router_requests_total")
                       .Help("Completion requests that have ended, by outcome.")
                       .Register(registry);
  auto& first_token = prometheus::BuildHistogram()
                          .Name("tandem_router_time_to_first_token_seconds")
                          .Help("From a request's arrival to its first token.")
                          .Register(registry);
  auto& instances = prometheus::BuildGauge()
                        .Name("tandem_router_ready_instances")
                        .Help("Instances that take requests.")
                        .Register(registry);
  const prometheus::Histogram::BucketBoundaries seconds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                           1,    2.5,   5,    10,  30,   60};
  return {
      .completed = requests.Add({{"outcome", "completed"}}),
      .refused = requests.Add({{"outcome", "refused"}}),
      .failed = requests.Add({{"outcome", "failed"}}),
      .abandoned = requests.Add({{"outcome", "abandoned"}}),
      .first_token_seconds = first_token.Add({}, seconds),
      .ready_prefills = instances.Add({{"role", "prefill"}}),
      .ready_decodes = instances.Add({{"role", "decode"}}),
  };
}

}  // namespace tandem::router
