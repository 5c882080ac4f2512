#pragma once

#include "agent/engine/engine.h"
#include "agent/engine/native/leases.h"
#include "agent/engine/native/lobby.h"
#include "agent/engine/native/metrics.h"
#include "agent/engine/native/rank_group.h"
#include "agent/engine/native/tokenizers.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// A request's course through the native engine: its prefill leg, the KV transfer, its decode leg.
// Each method runs on its call's thread.
class NativeLegs {
 public:
  // The configuration and the metrics must outlive this.
  NativeLegs(const v1::AgentConfig& config, RankGroups groups, const NativeMetrics& metrics);

  [[nodiscard]] const RankGroups& groups() const { return groups_; }

  Status ServePrefill(const v1::PrefillRequest& request, ReplyStream<v1::PrefillResult>& leg);
  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer);
  Status ServeDecode(DecodeLeg& leg);

  // Fails every sequence, running, waiting or yet to come.
  void Stop(const Error& reason);

 private:
  Result<PromptWork> PreparePrompt(const v1::PrefillRequest& request, const Call& call);
  Result<v1::NativeTicket> ReadTicket(const v1::Handoff& handoff) const;
  Status ImportKv(DecodeLeg& leg, const std::string& address, const v1::NativeTicket& ticket,
                  RankGroup& group, SequenceId sequence);

  const v1::AgentConfig& config_;
  const RankGroups groups_;
  const NativeMetrics& metrics_;
  Tokenizers tokenizers_;
  Lobby lobby_;
  Leases leases_;
};

}  // namespace tandem::agent
