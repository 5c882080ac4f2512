#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "agent/engine/native/execution_loop.h"
#include "agent/engine/native/kv_layout.h"
#include "agent/executor/executor.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// One epoch of a data-parallel group, loaded, as if it were one rank with the whole model and the
// whole of each KV. Any thread may use it.
class RankGroup {
 public:
  using KvHandler = std::function<Status(uint64_t offset, std::string data)>;

  // The executor and the metrics must outlive this.
  RankGroup(const v1::AgentConfig& config, Executor& executor, RankRange ranks, KvLayout layout,
            std::string model_fingerprint, const NativeMetrics& metrics);

  [[nodiscard]] ExecutionLoop& loop() { return loop_; }
  [[nodiscard]] uint32_t kv_parts() const { return layout_.parts(); }
  [[nodiscard]] const std::string& model_fingerprint() const { return model_fingerprint_; }

  // For one thread at a time.
  Result<std::vector<int32_t>> Tokenize(const v1::Prompt& prompt);

  // Hands over a prompt's KV in order, a chunk at a time.
  Status ReadKv(SequenceId sequence, uint64_t total_bytes, const KvHandler& handle);

  // Takes the next bytes of a sequence's KV, which may belong to several ranks.
  Status WriteKv(SequenceId sequence, uint64_t total_bytes, uint64_t offset, std::string_view data);

 private:
  Result<v1::RankReply> CallInTurn(uint32_t rank, v1::RankRequest& request);

  Executor& executor_;
  const RankRange ranks_;
  const KvLayout layout_;
  const std::string model_fingerprint_;
  const Duration kv_timeout_;
  ExecutionLoop loop_;
  // A rank serves a channel's requests one by one. Taking turns here starts each one's timeout when
  // the rank can start on it, and bounds what is on its way. The holder always has a deadline.
  std::mutex kv_turn_;
};

}  // namespace tandem::agent
