#include "e2e/bench/stand_in/running_batch.h"

#include <pthread.h>

#include "agent/worker/rank.h"

namespace tandem::bench {
namespace {

constexpr uint32_t kMaxSeqLen = 1 << 20;
constexpr auto kLoadTimeout = std::chrono::minutes(1);

v1::AgentConfig ConfigFor(uint32_t sequences) {
  v1::AgentConfig config;
  config.mutable_native()->set_max_batch_size(sequences);
  config.mutable_native()->set_max_batch_tokens(sequences);
  return config;
}

}  // namespace

RunningBatch::RunningBatch(uint32_t sequences, const DeviceOptions& device)
    : config_(ConfigFor(sequences)),
      metrics_(agent::NativeMetrics::Register(registry_, {})),
      loop_(executor_, {}, config_, metrics_, /*last_step=*/0, /*can_cut_kv=*/false) {
  LoadRank(device);
  for (uint32_t slot = 0; slot < sequences; ++slot) {
    const agent::Call& call = *this;
    sequences_.emplace_back(loop_, call, slot + 1, slot)
        .StartPrompt({.tokens = {0}, .max_length = kMaxSeqLen, .decodes = true});
  }
  loop_thread_ = std::jthread([this] { loop_.Stop(loop_.Run()); });
}

RunningBatch::~RunningBatch() {
  loop_.Stop({});
  executor_.Close({Code::kCancelled, "the batch has ended"});
}

void RunningBatch::LoadRank(const DeviceOptions& device) {
  const auto serve = [loader = StandInLoader(device)](int segment, const std::vector<int>& links) {
    return worker::ServeRank(loader, {segment, links});
  };
  executor_.Attach(ranks_);
  ranks_.Launch(config_.native(), std::array{agent::Placement{.in_process = serve}});
  v1::RankRequest request;
  request.mutable_load_model()->set_slots(config_.native().max_batch_size());
  request.mutable_load_model()->set_max_seq_len(kMaxSeqLen);
  executor_.Call({}, request, kLoadTimeout).value();
  request.mutable_link_peers();
  executor_.Call({}, request, kLoadTimeout).value();
}

int RunningBatch::TakeTokens() {
  for (auto sequence = sequences_.rbegin(); sequence != sequences_.rend(); ++sequence) {
    output_ = sequence->AwaitProgress(std::move(output_)).value().output;
  }
  return output_.tokens_size();
}

Duration RunningBatch::LoopCpuTime() {
  clockid_t clock{};
  pthread_getcpuclockid(loop_thread_.native_handle(), &clock);
  timespec used{};
  clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace tandem::bench
