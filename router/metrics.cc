#include "router/metrics.h"

namespace tandem::router {

RouterMetrics RouterMetrics::Register(prometheus::Registry& registry) {
  auto& requests = prometheus::BuildCounter()
                       .Name("tandem_router_requests_total")
                       .Help("Completion requests that have ended, by outcome.")
                       .Register(registry);
  auto& by_revision = prometheus::BuildCounter()
                          .Name("tandem_router_revision_requests_total")
                          .Help("Completed requests, by the revision that answered.")
                          .Register(registry);
  auto& first_token = prometheus::BuildHistogram()
                          .Name("tandem_router_time_to_first_token_seconds")
                          .Help("From a request's arrival to its first token.")
                          .Register(registry);
  auto& inter_token = prometheus::BuildHistogram()
                          .Name("tandem_router_inter_token_seconds")
                          .Help("From one token of a stream to the next.")
                          .Register(registry);
  auto& rejections = prometheus::BuildCounter()
                         .Name("tandem_router_rejections_total")
                         .Help("Clients that were turned away or cut off, by reason.")
                         .Register(registry);
  auto& instances = prometheus::BuildGauge()
                        .Name("tandem_router_ready_instances")
                        .Help("Instances that take requests.")
                        .Register(registry);
  auto& resumptions = prometheus::BuildCounter()
                          .Name("tandem_router_resumptions_total")
                          .Help("Times that a request lost an instance and was kept, by its stage.")
                          .Register(registry);
  const prometheus::Histogram::BucketBoundaries seconds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                           1,    2.5,   5,    10,  30,   60};
  const prometheus::Histogram::BucketBoundaries gaps = {
      0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 5, 30};
  RouterMetrics metrics{
      .completed = requests.Add({{"outcome", "completed"}}),
      .refused = requests.Add({{"outcome", "refused"}}),
      .failed = requests.Add({{"outcome", "failed"}}),
      .abandoned = requests.Add({{"outcome", "abandoned"}}),
      .completed_by_revision = std::make_shared<RevisionCounts>(by_revision),
      .first_token_seconds = first_token.Add({}, seconds),
      .inter_token_seconds = inter_token.Add({}, gaps),
      .ready_prefills = instances.Add({{"role", "prefill"}}),
      .ready_decodes = instances.Add({{"role", "decode"}}),
  };
  for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
    metrics.resumptions_by_stage[stage] = &resumptions.Add({{"stage", kStageNames[stage]}});
  }
  for (size_t reason = 0; reason < http::kRejectionNames.size(); ++reason) {
    metrics.rejections_by_reason[reason] =
        &rejections.Add({{"reason", http::kRejectionNames[reason]}});
  }
  return metrics;
}

void RouterMetrics::NoteTokenGap(double seconds, int tokens) const {
  inter_token_seconds.Observe(seconds);
  for (int token = 1; token < tokens; ++token) {
    inter_token_seconds.Observe(0);
  }
}

}  // namespace tandem::router
