#include "common/metrics/snapshot.h"

#include <algorithm>
#include <iterator>

namespace tandem::metrics {
namespace {

using prometheus::MetricFamily;

class RegistryAndSnapshot final : public prometheus::Collectable {
 public:
  RegistryAndSnapshot(std::shared_ptr<prometheus::Collectable> registry,
                      std::function<void(Snapshot&)> describe)
      : registry_(std::move(registry)), describe_(std::move(describe)) {}

  [[nodiscard]] std::vector<MetricFamily> Collect() const override {
    Snapshot snapshot;
    describe_(snapshot);
    std::vector<MetricFamily> families = registry_->Collect();
    std::ranges::move(snapshot.Take(), std::back_inserter(families));
    return families;
  }

 private:
  const std::shared_ptr<prometheus::Collectable> registry_;
  const std::function<void(Snapshot&)> describe_;
};

}  // namespace

void Snapshot::Add(const Metric& metric, Labels labels, double value) {
  auto family = std::ranges::find(families_, metric.name, &MetricFamily::name);
  if (family == families_.end()) {
    const auto type = metric.name.ends_with("_total") ? prometheus::MetricType::Counter
                                                      : prometheus::MetricType::Gauge;
    family = families_.insert(family, {std::string(metric.name), std::string(metric.help), type});
  }
  prometheus::ClientMetric& series = family->metric.emplace_back();
  series.label = std::move(labels);
  series.counter.value = value;
  series.gauge.value = value;
}

std::shared_ptr<prometheus::Collectable> WithSnapshot(
    std::shared_ptr<prometheus::Collectable> registry, std::function<void(Snapshot&)> describe) {
  return std::make_shared<RegistryAndSnapshot>(std::move(registry), std::move(describe));
}

}  // namespace tandem::metrics
