#include "agent/engine/native/metrics.h"

namespace tandem::agent {

NativeMetrics NativeMetrics::Register(prometheus::Registry& registry, const Topology& topology) {
  const auto counter = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add({});
  };
  const auto gauge = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
  };
  auto& batches = prometheus::BuildHistogram()
                      .Name("tandem_agent_batch_sequences")
                      .Help("Sequences that got a token in one step.")
                      .Register(registry);
  const prometheus::Histogram::BucketBoundaries batch_sizes = {1, 2, 4, 8, 16, 32, 64, 128};
  auto& transfers = prometheus::BuildHistogram()
                        .Name("tandem_agent_kv_transfer_seconds")
                        .Help("From asking prefill for a prompt's KV until the ranks have it all.")
                        .Register(registry);
  const prometheus::Histogram::BucketBoundaries seconds = {0.001, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                           0.25,  0.5,   1,    2.5,   10,   60};
  auto& group_requests = prometheus::BuildCounter()
                             .Name("tandem_agent_dp_requests_total")
                             .Help("Requests that a data-parallel rank was given.")
                             .Register(registry);
  std::vector<prometheus::Counter*> requests_by_group;
  requests_by_group.reserve(topology.groups);
  for (uint32_t group = 0; group < topology.groups; ++group) {
    requests_by_group.push_back(&group_requests.Add({{"dp_rank", std::to_string(group)}}));
  }
  return {
      .prompt_tokens = counter("tandem_agent_prompt_tokens_total",
                               "Prompt tokens that the ranks ran through the model."),
      .cached_tokens = counter("tandem_agent_cached_prompt_tokens_total",
                               "Prompt tokens whose KV came from an earlier prompt."),
      .generated_tokens =
          counter("tandem_agent_generated_tokens_total", "Tokens that the ranks sampled."),
      .imported_tokens = counter("tandem_agent_kv_imported_tokens_total",
                                 "Prompt tokens whose KV was pulled from prefill."),
      .kv_bytes_sent = counter("tandem_agent_kv_sent_bytes_total", "KV sent to decode."),
      .kv_bytes_received =
          counter("tandem_agent_kv_received_bytes_total", "KV received from prefill."),
      .queued_sequences =
          gauge("tandem_agent_queued_sequences", "Sequences that wait for a KV slot."),
      .admitted_sequences =
          gauge("tandem_agent_admitted_sequences", "Sequences that hold a KV slot."),
      .reserved_tokens =
          gauge("tandem_agent_kv_reserved_tokens", "KV that the admitted sequences may fill."),
      .leases = gauge("tandem_agent_kv_leases", "Prompts whose KV is kept for decode to pull."),
      .batch_sequences = batches.Add({}, batch_sizes),
      .kv_transfer_seconds = transfers.Add({}, seconds),
      .group_requests = std::move(requests_by_group),
  };
}

}  // namespace tandem::agent
