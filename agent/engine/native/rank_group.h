#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "agent/engine/native/execution_loop.h"
#include "agent/engine/native/group_adapters.h"
#include "agent/engine/native/kv_layout.h"
#include "agent/engine/native/reload_request.h"
#include "agent/executor/executor.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// What a group's ranks have come to by loading.
struct LoadedGroup {
  RankRange ranks;
  KvLayout layout;
  std::string model_fingerprint;
  // The number under which they warmed up.
  uint64_t last_step = 0;
  bool can_cut_kv = false;
};

// A data-parallel group from a load to the next, as if it were one rank with the whole model and
// the whole of each KV. Any thread may use it.
class RankGroup {
 public:
  using KvHandler = std::function<Status(uint64_t offset, std::string data)>;

  // The executor and the metrics must outlive this.
  // `wake` follows each change of the adapters.
  RankGroup(const v1::AgentConfig& config, Executor& executor, LoadedGroup loaded,
            const NativeMetrics& metrics, std::function<void()> wake);

  [[nodiscard]] ExecutionLoop& loop() { return loop_; }
  [[nodiscard]] GroupAdapters& adapters() { return adapters_; }
  [[nodiscard]] ReloadRequest& reload() { return reload_; }
  [[nodiscard]] uint32_t kv_parts() const { return layout_.parts(); }
  [[nodiscard]] const std::string& model_fingerprint() const { return model_fingerprint_; }

  Result<std::vector<int32_t>> Tokenize(const v1::Prompt& prompt);

  // Hands over a prompt's KV in order, a chunk at a time.
  Status ReadKv(SequenceId sequence, uint64_t total_bytes, const KvHandler& handle);

  // Takes the next bytes of a sequence's KV, which may belong to several ranks.
  Status WriteKv(SequenceId sequence, uint64_t total_bytes, uint64_t offset, std::string data);

  // For a method of the control channel that each rank answers at once.
  EachReply Command(v1::RankRequest request);
  EachReply SetLogLevel(log::Level level);

  // Returns when no call of this is on its way, but for steps. Later ones fail with `reason`.
  void Retire(const std::string& reason);

 private:
  Result<v1::RankReply> CallInTurn(uint32_t rank, v1::RankRequest& request);
  Result<std::string> LoadAdapter(uint32_t id, const std::string& path,
                                  const std::stop_token& stop);

  Executor& executor_;
  const RankRange ranks_;
  const KvLayout layout_;
  const std::string model_fingerprint_;
  const Duration kv_timeout_;
  const Duration control_timeout_;
  const std::chrono::seconds adapter_timeout_;
  ExecutionLoop loop_;
  GroupAdapters adapters_;
  ReloadRequest reload_;
  // A rank serves a channel's requests one by one. Taking turns here starts each one's timeout when
  // the rank can start on it, and bounds what is on its way. The holder always has a deadline.
  std::mutex kv_turn_;
  std::mutex control_turn_;
  // Written with both held.
  std::optional<Error> retired_;
};

}  // namespace tandem::agent
