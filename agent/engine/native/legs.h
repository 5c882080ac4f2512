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
  NativeLegs(const v1::AgentConfig& config, const NativeMetrics& metrics);

  // Requests go to a group from Open until Close. Those that it has by then end with its loop.
  void Open(uint32_t number, const std::shared_ptr<RankGroup>& group);
  void Close(uint32_t number, const Error& reason);
  [[nodiscard]] bool IsVacant(uint32_t number) { return lobby_.IsVacant(number); }

  Status ServePrefill(const v1::PrefillRequest& request, ReplyStream<v1::PrefillResult>& leg);
  Status ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer);
  Status ServeDecode(DecodeLeg& leg);
  // Both legs on the same ranks, with no hand-off. Each result has the next tokens.
  Status ServeWhole(const v1::PrefillRequest& request, ReplyStream<v1::PrefillResult>& call);

 private:
  Result<PromptWork> PreparePrompt(const v1::PrefillRequest& request, const Call& call);
  // True if it has sent a ticket, and that KV has been pulled.
  Result<bool> ComputeAndLend(const v1::PrefillRequest& request,
                              ReplyStream<v1::PrefillResult>& leg);
  Result<GroupAdapters::Hold> ChooseAdapters(DecodeLeg& leg);
  Result<v1::NativeTicket> ReadTicket(const v1::Handoff& handoff, const RankGroup& group) const;
  Status ImportKv(DecodeLeg& leg, const std::string& address, const v1::NativeTicket& ticket,
                  RankGroup& group, SequenceId sequence);

  const v1::AgentConfig& config_;
  const NativeMetrics& metrics_;
  Tokenizers tokenizers_;
  Lobby lobby_;
  Leases leases_;
};

}  // namespace tandem::agent
