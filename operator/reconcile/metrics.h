#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <memory>
#include <string_view>

namespace tandem::reconcile {

// Thread-safe.
class Metrics {
 public:
  Metrics();

  void CountRequest(std::string_view method, int status);
  void CountPass(bool succeeded, double seconds);
  void SetSizes(size_t deployments, size_t queue_depth);
  void SetLeading(bool leading);
  void SetSynced();

  [[nodiscard]] std::shared_ptr<prometheus::Registry> registry() const { return registry_; }

 private:
  std::shared_ptr<prometheus::Registry> registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Counter>& passes_;
  prometheus::Counter& pass_seconds_;
  prometheus::Gauge& deployments_;
  prometheus::Gauge& queue_depth_;
  prometheus::Gauge& leading_;
  prometheus::Gauge& synced_;
};

}  // namespace tandem::reconcile
