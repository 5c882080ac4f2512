#include "agent/engine/native/metrics.h"

namespace tandem::agent {

NativeMetrics NativeMetrics::Register(prometheus::Registry& registry) {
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
  return {
      .prompt_tokens = counter("tandem_agent_prompt_tokens_total",
                               "Prompt tokens that the rank ran through the model."),
      .generated_tokens =
          counter("tandem_agent_generated_tokens_total", "Tokens that the rank sampled."),
      .imported_tokens = counter("tandem_agent_kv_imported_tokens_total",
                                 "Prompt tokens whose KV was pulled from prefill."),
      .kv_bytes_sent = counter("tandem_agent_kv_sent_bytes_total", "KV sent to decode."),
      .kv_bytes_received =
          counter("tandem_agent_kv_received_bytes_total", "KV received from prefill."),
      .queued_sequences =
          gauge("tandem_agent_queued_sequences", "Sequences that wait for a KV slot."),
      .admitted_sequences =
          gauge("tandem_agent_admitted_sequences", "Sequences that hold a KV slot."),
      .leases = gauge("tandem_agent_kv_leases", "Prompts whose KV is kept for decode to pull."),
      .batch_sequences = batches.Add({}, batch_sizes),
  };
}

}  // namespace tandem::agent
