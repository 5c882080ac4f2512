#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace tandem::router {

// The registry owns the series, and must outlive this.
struct RouterMetrics {
  static RouterMetrics Register(prometheus::Registry& registry);

  // Completion requests, by outcome.
  prometheus::Counter& completed;
  prometheus::Counter& refused;
  prometheus::Counter& failed;
  prometheus::Counter& abandoned;

  prometheus::Histogram& first_token_seconds;
  prometheus::Gauge& ready_prefills;
  prometheus::Gauge& ready_decodes;
};

}  // namespace tandem::router
