#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace tandem::agent {

// The registry owns the series, and must outlive this.
struct NativeMetrics {
  static NativeMetrics Register(prometheus::Registry& registry);

  prometheus::Counter& prompt_tokens;
  prometheus::Counter& generated_tokens;
  prometheus::Counter& imported_tokens;
  prometheus::Counter& kv_bytes_sent;
  prometheus::Counter& kv_bytes_received;
  prometheus::Gauge& queued_sequences;
  prometheus::Gauge& admitted_sequences;
  prometheus::Gauge& leases;
  prometheus::Histogram& batch_sequences;
};

}  // namespace tandem::agent
