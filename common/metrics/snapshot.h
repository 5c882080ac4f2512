#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

// Metrics that are worked out at each scrape. Unlike a registry's, a series lasts only as long as
// the thing that it describes.
namespace tandem::metrics {

class Snapshot {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // A counter if its name ends in _total, and else a gauge.
  struct Metric {
    std::string_view name;
    std::string_view help;
  };

  void Add(const Metric& metric, Labels labels, double value);

  std::vector<prometheus::MetricFamily> Take() { return std::move(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

// All of `registry`, and what `describe` adds.
std::shared_ptr<prometheus::Collectable> WithSnapshot(
    std::shared_ptr<prometheus::Collectable> registry, std::function<void(Snapshot&)> describe);

}  // namespace tandem::metrics
