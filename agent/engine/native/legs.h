#pragma once

#include "agent/engine/engine.h"
#include "agent/engine/native/execution_loop.h"
#include "agent/engine/native/leases.h"
#include "agent/engine/native/metrics.h"
#include "agent/executor/executor.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// A request's course through the native engine: its prefill leg, the KV transfer, its decode leg.
// Each method runs on its call's thread. The constructor's arguments must outlive this.
class NativeLegs {
 public:
  NativeLegs(const v1::AgentConfig& config, Executor& executor, ExecutionLoop& loop,
             const NativeMetrics& metrics);

  Status ServePrefill(const v1::PrefillRequest& request, ReplyStream<v1::PrefillResult>& leg);
  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer);
  Status ServeDecode(DecodeLeg& leg);

 private:
  Result<PromptWork> PreparePrompt(const v1::PrefillRequest& request);
  Result<v1::NativeTicket> ReadTicket(const v1::Handoff& handoff) const;
  Status ImportKv(DecodeLeg& leg, const std::string& address, const v1::NativeTicket& ticket,
                  SequenceId sequence);

  // Turns both kinds of failure into an error, and stops the loop if the rank is lost.
  template <typename Reply>
  Result<Reply> Checked(std::string_view call, Result<Reply> reply);

  const v1::AgentConfig& config_;
  Executor& executor_;
  ExecutionLoop& loop_;
  NativeMetrics metrics_;
  Leases leases_;
};

}  // namespace tandem::agent
