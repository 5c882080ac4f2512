#include "agent/engine/vllm/check.h"

#include <charconv>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"
#include "agent/engine/external/metrics_text.h"

namespace tandem::agent::vllm {
namespace {

// There are about 50 KB for each data-parallel rank.
constexpr size_t kMaxMetricsBytes = 16 << 20;
constexpr std::string_view kRunning = "vllm:num_requests_running";
constexpr std::string_view kWaiting = "vllm:num_requests_waiting";
constexpr std::string_view kKvUsage = "vllm:kv_cache_usage_perc";

uint32_t DpRankOf(const Sample& sample) {
  constexpr std::string_view kLabel = "engine=\"";
  uint32_t rank = 0;
  if (const size_t start = sample.labels.find(kLabel); start != std::string_view::npos) {
    const std::string_view digits = sample.labels.substr(start + kLabel.size());
    std::from_chars(digits.data(), digits.data() + digits.size(), rank);
  }
  return rank;
}

class Check final : public ServerCheck {
 public:
  Check(const v1::AgentConfig& config, const HostPort& address, const RequestCount& in_flight)
      : config_(config),
        all_ranks_(Topology::Of(config).all()),
        tp_(all_ranks_.count / config.vllm().dp()),
        in_flight_(in_flight),
        client_({address}) {}

  Status AskIfStarted(const http::Patience& patience) override {
    return ExpectOk(client_.Fetch({"/health"}, patience, kMaxErrorBytes));
  }

  Result<ServerReading> Read(const http::Patience& patience) override {
    const Result<http::Response> health = client_.Fetch({"/health"}, patience, kMaxErrorBytes);
    TANDEM_RETURN_IF_ERROR(health);
    TANDEM_ASSIGN_OR_RETURN(const http::Response metrics,
                            client_.Fetch({"/metrics"}, patience, kMaxMetricsBytes));
    const Status healthy = ExpectOk(health);
    return ServerReading{LanesIn(metrics.body),
                         healthy.ok() ? "" : healthy.error().Within("/health").message};
  }

  Status RunCanary(RankRange ranks, const http::Patience& patience) override {
    const nlohmann::json request = {
        {"model", config_.model().name()}, {"prompt", "a"}, {"max_tokens", 1}, {"temperature", 0}};
    const std::string body = request.dump();
    const std::string dp_rank = std::to_string(ranks.first / tp_);
    http::Query query{.path = "/v1/completions", .body = body};
    if (ranks != all_ranks_) {
      query.headers.emplace_back("X-data-parallel-rank", dp_rank);
    }
    return ExpectOk(client_.Fetch(query, patience, kMaxErrorBytes));
  }

 private:
  // One for each data-parallel rank, and a last for the requests that none of them shows: a rank
  // writes its gauges only after a step.
  [[nodiscard]] std::vector<ServerReading::Lane> LanesIn(std::string_view metrics) const {
    const uint32_t dp = config_.vllm().dp();
    std::vector<ServerReading::Lane> lanes;
    lanes.reserve(dp + 1);
    for (uint32_t dp_rank = 0; dp_rank < dp; ++dp_rank) {
      lanes.push_back({.ranks = {dp_rank * tp_, tp_}, .load = v1::LaneVitals::Load()});
    }
    ServerReading::Lane unseen{.ranks = all_ranks_, .pending = static_cast<double>(in_flight_)};
    // While a long prompt is computed, only the cache's usage moves.
    for (const Sample& sample :
         FindSamples(metrics, {kRunning, kWaiting, "vllm:prompt_tokens_total",
                               "vllm:generation_tokens_total", kKvUsage})) {
      ServerReading::Lane& lane = lanes[std::min(DpRankOf(sample), dp - 1)];
      NoteLoad({kRunning, kWaiting, kKvUsage}, sample, *lane.load);
      if (sample.name == kRunning || sample.name == kWaiting) {
        lane.pending += sample.value;
        unseen.pending = sample.value > 0 ? 0 : unseen.pending;
      } else {
        lane.progress += sample.value;
        unseen.progress += sample.value;
      }
    }
    lanes.push_back(unseen);
    return lanes;
  }

  const v1::AgentConfig& config_;
  const RankRange all_ranks_;
  const uint32_t tp_;
  const RequestCount& in_flight_;
  http::Client client_;
};

}  // namespace

std::unique_ptr<ServerCheck> MakeCheck(const v1::AgentConfig& config, const HostPort& address,
                                       const RequestCount& in_flight) {
  return std::make_unique<Check>(config, address, in_flight);
}

}  // namespace tandem::agent::vllm
