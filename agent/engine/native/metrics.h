#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <vector>

#include "agent/executor/topology.h"

namespace tandem::agent {

// The registry owns the series, and must outlive this.
struct NativeMetrics {
  static NativeMetrics Register(prometheus::Registry& registry, const Topology& topology);

  prometheus::Counter& prompt_tokens;
  prometheus::Counter& cached_tokens;
  prometheus::Counter& generated_tokens;
  prometheus::Counter& imported_tokens;
  prometheus::Counter& kv_bytes_sent;
  prometheus::Counter& kv_bytes_received;
  prometheus::Gauge& queued_sequences;
  prometheus::Gauge& admitted_sequences;
  prometheus::Gauge& reserved_tokens;
  prometheus::Gauge& leases;
  prometheus::Histogram& batch_sequences;
  prometheus::Histogram& kv_transfer_seconds;
  // By data-parallel group.
  std::vector<prometheus::Counter*> group_requests;
};

}  // namespace tandem::agent
