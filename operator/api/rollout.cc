#include "operator/api/rollout.h"

#include <charconv>
#include <nlohmann/json.hpp>

namespace tandem::api {
namespace {

// What a start takes beyond the agent's own timeout: scheduling, the image and the download.
constexpr int kStartAllowanceSeconds = 600;

std::optional<Amount> ReadAmount(Fields& fields, std::string_view key) {
  if (!fields.Has(key) || !fields.Json().at(key).is_string()) {
    const auto count = fields.Integer(key, {0, 1000});
    return count ? std::optional(Amount{*count}) : std::nullopt;
  }
  fields.Ignore(key);
  const std::string text = fields.Json().at(key);
  int percent = -1;
  std::from_chars(text.data(), text.data() + text.size(), percent);
  if (percent < 0 || percent > 100 || text != std::to_string(percent) + "%") {
    fields.Fail(key, "is " + Show(text) +
                         "; write a number without quotes, or a percentage from 0% to 100%");
    return std::nullopt;
  }
  return Amount{.value = percent, .is_percent = true};
}

}  // namespace

Rollout ReadRollout(Fields fields, int startup_timeout_seconds) {
  Rollout rollout;
  rollout.max_surge = ReadAmount(fields, "maxSurge").value_or(rollout.max_surge);
  const bool surges = rollout.max_surge.value > 0;
  rollout.max_unavailable = ReadAmount(fields, "maxUnavailable").value_or(Amount{surges ? 0 : 1});
  if (!surges && rollout.max_unavailable.value == 0) {
    fields.Fail("maxUnavailable",
                "is 0 and so is maxSurge, so nothing could be replaced; raise one of them");
  }
  rollout.partition = ReadAmount(fields, "partition").value_or(Amount());
  rollout.paused = fields.Boolean("paused").value_or(false);
  rollout.progress_deadline_seconds =
      fields.Integer("progressDeadlineSeconds", {1, 604800})
          .value_or(startup_timeout_seconds + kStartAllowanceSeconds);
  rollout.refresh = fields.Text("refresh", 128).value_or("");
  fields.RefuseUnknown();
  return rollout;
}

}  // namespace tandem::api
