#pragma once

#include <deque>
#include <thread>

#include "agent/engine/native/execution_loop.h"
#include "agent/executor/local_ranks.h"
#include "e2e/bench/stand_in/device.h"

namespace tandem::bench {

// Sequences that decode without end, through the execution loop, the rings and a rank that is a
// thread of this process. It aborts on any failure.
class RunningBatch final : private agent::Call {
 public:
  RunningBatch(uint32_t sequences, const DeviceOptions& device);
  ~RunningBatch() override;

  // Waits for tokens of each sequence, and returns how many the first had.
  int TakeTokens();

  // Of the thread that collects results and submits steps.
  [[nodiscard]] Duration LoopCpuTime();

 private:
  [[nodiscard]] bool cancelled() const override { return false; }
  void LoadRank(const DeviceOptions& device);

  v1::AgentConfig config_;
  prometheus::Registry registry_;
  const agent::NativeMetrics metrics_;
  agent::Executor executor_;
  agent::LocalRanks ranks_{{}, executor_};
  agent::ExecutionLoop loop_;
  std::deque<agent::ExecutionLoop::Sequence> sequences_;
  v1::Output output_;
  std::jthread loop_thread_;
};

}  // namespace tandem::bench
