#pragma once

#include <optional>
#include <string>

#include "common/result.h"
#include "common/tls/pem.h"

namespace prometheus {
class Gauge;
class Counter;
class Registry;
}  // namespace prometheus

namespace tandem::tls {

// Tells the log and the metrics how a mounted Secret is doing. For one thread at a time.
class SecretReport {
 public:
  // `name` is the metrics' `secret` label. The registry must outlive this.
  SecretReport(std::string name, prometheus::Registry& registry);

  void NoteUse(std::optional<Date> expiry);
  // Whether the version that is mounted now could be used. Each cause is logged once.
  void NoteCheck(const Status& check);

 private:
  const std::string name_;
  prometheus::Registry& registry_;
  prometheus::Gauge& broken_;
  prometheus::Counter& loads_;
  std::string last_complaint_;
};

}  // namespace tandem::tls
