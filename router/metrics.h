#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <memory>

#include "common/http/rejection.h"
#include "router/revision_counts.h"
#include "router/stage.h"

namespace tandem::router {

// The registry owns the series, and must outlive this.
struct RouterMetrics {
  static RouterMetrics Register(prometheus::Registry& registry);

  [[nodiscard]] prometheus::Counter& resumptions(Stage stage) const {
    return *resumptions_by_stage[static_cast<size_t>(stage)];
  }
  [[nodiscard]] prometheus::Counter& rejections(http::Rejection reason) const {
    return *rejections_by_reason[static_cast<size_t>(reason)];
  }

  // `tokens` came together, that long after the one before. Zero stands for a verbatim part.
  void NoteTokenGap(double seconds, int tokens) const;

  // Completion requests, by outcome.
  prometheus::Counter& completed;
  prometheus::Counter& refused;
  prometheus::Counter& failed;
  prometheus::Counter& abandoned;
  std::shared_ptr<RevisionCounts> completed_by_revision;

  prometheus::Histogram& first_token_seconds;
  prometheus::Histogram& inter_token_seconds;
  prometheus::Gauge& ready_prefills;
  prometheus::Gauge& ready_decodes;
  std::array<prometheus::Counter*, kStageNames.size()> resumptions_by_stage;
  std::array<prometheus::Counter*, http::kRejectionNames.size()> rejections_by_reason;
};

}  // namespace tandem::router
