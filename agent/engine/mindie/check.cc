#include "agent/engine/mindie/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"
#include "agent/engine/external/metrics_text.h"

namespace tandem::agent::mindie {
namespace {

constexpr size_t kMaxMetricsBytes = 1 << 20;
constexpr int kAbnormal = 2;
constexpr int64_t kLongestCanarySeconds = 600;
constexpr LoadNames kLoadNames = {"num_requests_running", "num_requests_waiting",
                                  "npu_cache_usage_perc"};

class Check final : public ServerCheck {
 public:
  explicit Check(const Endpoint& server)
      : ranks_(server.ranks), management_(server.management), metrics_(server.metrics) {}

  // Its health routes fail until it has a role and a link.
  Status AskIfStarted(const http::Patience& patience) override {
    return ExpectOk(management_.Fetch({"/v2/status"}, patience, kMaxMetricsBytes));
  }

  Result<ServerReading> Read(const http::Patience& patience) override {
    // Not /v2/health/live, which also fails for a sound decode whose last prefill has gone.
    TANDEM_ASSIGN_OR_RETURN(
        const http::Response health,
        management_.Fetch({"/v1/engine-server/running-status"}, patience, kMaxMetricsBytes));
    TANDEM_ASSIGN_OR_RETURN(const http::Response metrics,
                            metrics_.Fetch({"/metrics"}, patience, kMaxMetricsBytes));
    const nlohmann::json status = FieldOf(ParseOrNull(health.body), "status");
    // Older releases lack the first route.
    if (!status.is_number() && health.status != 404) {
      return Error{Code::kDataLoss, "its running-status is " + Excerpt(health.body)};
    }
    if (const Status served = ExpectOk(metrics); !served.ok()) {
      return Error{Code::kDataLoss, served.error().message}.Within("/metrics");
    }
    const bool is_abnormal = status == kAbnormal;
    return ServerReading{{LaneIn(metrics.body)}, is_abnormal ? Excerpt(health.body) : ""};
  }

  // The only request that a decode server takes without a prefill.
  Status RunCanary(RankRange /*ranks*/, const http::Patience& patience) override {
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(TimeUntil(patience.deadline));
    const std::string path = fmt::format(
        "/health/timed-{}", std::clamp<int64_t>(seconds.count(), 1, kLongestCanarySeconds));
    return ExpectOk(management_.Fetch({path}, patience, kMaxErrorBytes));
  }

 private:
  // The token counters move only when a request ends, or even while nothing is computed.
  [[nodiscard]] ServerReading::Lane LaneIn(std::string_view metrics) const {
    ServerReading::Lane lane{.ranks = ranks_, .load = v1::LaneVitals::Load()};
    for (const Sample& sample :
         FindSamples(metrics, {kLoadNames.running, kLoadNames.waiting, kLoadNames.kv_usage,
                               "time_to_first_token_seconds_count",
                               "time_per_output_token_seconds_count"})) {
      NoteLoad(kLoadNames, sample, *lane.load);
      lane.progress += sample.name.ends_with("_count") ? sample.value : 0;
    }
    lane.pending = static_cast<double>(lane.load->running()) + lane.load->waiting();
    return lane;
  }

  const RankRange ranks_;
  http::Client management_;
  http::Client metrics_;
};

}  // namespace

std::unique_ptr<ServerCheck> MakeCheck(const Endpoint& server) {
  return std::make_unique<Check>(server);
}

}  // namespace tandem::agent::mindie
