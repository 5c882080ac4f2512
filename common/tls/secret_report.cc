#include "common/tls/secret_report.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include "common/log.h"

namespace tandem::tls {

SecretReport::SecretReport(std::string name, prometheus::Registry& registry)
    : name_(std::move(name)),
      registry_(registry),
      broken_(prometheus::BuildGauge()
                  .Name("tandem_secret_broken")
                  .Help("1 while the mounted Secret cannot be used, and an earlier version is.")
                  .Register(registry)
                  .Add({{"secret", name_}})),
      loads_(prometheus::BuildCounter()
                 .Name("tandem_secret_loads_total")
                 .Help("Times that a version of the Secret was put to use.")
                 .Register(registry)
                 .Add({{"secret", name_}})) {}

void SecretReport::NoteUse(std::optional<Date> expiry) {
  if (expiry) {
    prometheus::BuildGauge()
        .Name("tandem_certificate_expiry_timestamp_seconds")
        .Help("When the certificate in use, or one that vouches for it, expires.")
        .Register(registry_)
        .Add({{"secret", name_}})
        .Set(static_cast<double>(expiry->time_since_epoch().count()));
  }
  loads_.Increment();
}

void SecretReport::NoteCheck(const Status& check) {
  const std::string complaint = check.ok() ? "" : check.error().message;
  if (std::exchange(last_complaint_, complaint) != complaint && !check.ok()) {
    log::Error("keeping the last good version of the {} Secret: {}", name_, complaint);
  }
  broken_.Set(check.ok() ? 0 : 1);
}

}  // namespace tandem::tls
