#include "agent/engine/native/legs.h"

#include <fmt/core.h>

#include "agent/engine/native/kv_chunks.h"
#include "agent/shm/endpoint.h"

namespace tandem::agent {
namespace {

// The rank answers these on threads of their own, beside the steps.
constexpr auto kRankCallTimeout = std::chrono::seconds(60);
// Covers the hand-off and the whole transfer: tens of gigabytes on a data-centre link.
constexpr auto kLeaseTimeout = std::chrono::minutes(2);

// The most tokens that the prompt and its answer may add up to.
Result<uint32_t> MaxLength(const v1::PrefillRequest& request, uint64_t prompt_tokens,
                           uint32_t max_seq_len) {
  if (prompt_tokens == 0) {
    return Error{Code::kInvalidArgument, "the prompt is empty"};
  }
  if (prompt_tokens >= max_seq_len) {
    return Error{Code::kOutOfRange,
                 fmt::format("the prompt has {} tokens, but the maximum context length is {} "
                             "tokens, answer included",
                             prompt_tokens, max_seq_len)};
  }
  if (!request.has_max_tokens()) {
    return max_seq_len;
  }
  if (prompt_tokens + request.max_tokens() > max_seq_len) {
    return Error{
        Code::kOutOfRange,
        fmt::format("the prompt's {} tokens plus the {} asked for exceed the maximum "
                    "context length of {} tokens; ask for at most {}",
                    prompt_tokens, request.max_tokens(), max_seq_len, max_seq_len - prompt_tokens)};
  }
  return static_cast<uint32_t>(prompt_tokens + request.max_tokens());
}

v1::Resume ResumeFrom(const v1::NativeTicket& ticket) {
  v1::Resume resume;
  resume.set_position(ticket.prompt_tokens());
  resume.set_token(ticket.first_token());
  *resume.mutable_sampling() = ticket.sampling();
  resume.set_max_length(ticket.max_length());
  return resume;
}

}  // namespace

NativeLegs::NativeLegs(const v1::AgentConfig& config, Executor& executor, ExecutionLoop& loop,
                       const NativeMetrics& metrics)
    : config_(config),
      executor_(executor),
      loop_(loop),
      metrics_(metrics),
      leases_(metrics.leases) {}

template <typename Reply>
Result<Reply> NativeLegs::Checked(std::string_view call, Result<Reply> reply) {
  if (!reply.ok()) {
    return loop_.Stop({Code::kUnavailable,
                       fmt::format("rank 0 did not answer {}: {}", call, reply.error().message)});
  }
  if (reply->has_failure()) {
    return shm::FromFailure(reply->failure());
  }
  return reply;
}

Status NativeLegs::ServePrefill(const v1::PrefillRequest& request,
                                ReplyStream<v1::PrefillResult>& leg) {
  TANDEM_ASSIGN_OR_RETURN(PromptWork work, PreparePrompt(request));
  v1::NativeTicket ticket;
  ticket.set_revision(config_.revision());
  ticket.set_prompt_tokens(work.tokens.size());
  ticket.set_max_length(work.max_length);
  *ticket.mutable_sampling() = work.sampling;

  TANDEM_ASSIGN_OR_RETURN(const auto sequence, loop_.Admit(leg));
  sequence->StartPrompt(std::move(work));
  TANDEM_ASSIGN_OR_RETURN(const Progress progress, sequence->AwaitProgress());

  v1::PrefillResult result;
  result.set_prompt_tokens(ticket.prompt_tokens());
  *result.mutable_output() = progress.output;
  if (progress.output.finish_reason() != v1::FINISH_REASON_NONE) {
    return leg.Send(result);
  }
  ticket.set_first_token(progress.output.tokens(0).id());
  ticket.set_kv_bytes(progress.kv_bytes);
  const auto send_ticket = [&](const std::string& lease) {
    ticket.set_lease(lease);
    result.set_ticket(ticket.SerializeAsString());
    return leg.Send(result);
  };
  return leases_.Hold({sequence->id(), progress.kv_bytes}, leg, kLeaseTimeout, send_ticket);
}

Status NativeLegs::ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) {
  TANDEM_ASSIGN_OR_RETURN(const LeasedKv kv, leases_.Find(request.lease()));
  v1::KvRequest read;
  read.set_sequence(kv.sequence);
  for (uint64_t offset = 0; offset < kv.bytes; offset += kKvChunkBytes) {
    read.mutable_read()->set_offset(offset);
    read.mutable_read()->set_size(std::min<uint64_t>(kKvChunkBytes, kv.bytes - offset));
    TANDEM_ASSIGN_OR_RETURN(v1::KvReply reply,
                            Checked("a KV read", executor_.Kv(read, kRankCallTimeout)));
    TANDEM_RETURN_IF_ERROR(peer.Send(MakeKvChunk(offset, std::move(*reply.mutable_data()))));
    metrics_.kv_bytes_sent.Increment(read.read().size());
  }
  leases_.Settle(request.lease());
  return {};
}

Status NativeLegs::ServeDecode(DecodeLeg& leg) {
  TANDEM_ASSIGN_OR_RETURN(const auto sequence, loop_.Admit(leg));
  v1::DecodeEvent event;
  event.mutable_reserved();
  TANDEM_RETURN_IF_ERROR(leg.Send(event));

  TANDEM_ASSIGN_OR_RETURN(const v1::Handoff handoff, leg.AwaitHandoff());
  TANDEM_ASSIGN_OR_RETURN(const v1::NativeTicket ticket, ReadTicket(handoff));
  TANDEM_RETURN_IF_ERROR(ImportKv(leg, handoff.prefill_address(), ticket, sequence->id()));
  sequence->StartDecode(ResumeFrom(ticket));

  while (event.output().finish_reason() == v1::FINISH_REASON_NONE) {
    TANDEM_ASSIGN_OR_RETURN(Progress progress, sequence->AwaitProgress());
    *event.mutable_output() = std::move(progress.output);
    TANDEM_RETURN_IF_ERROR(leg.Send(event));
  }
  return {};
}

Result<PromptWork> NativeLegs::PreparePrompt(const v1::PrefillRequest& request) {
  v1::ControlRequest tokenize;
  *tokenize.mutable_tokenize() = request.prompt();
  TANDEM_ASSIGN_OR_RETURN(
      const v1::ControlReply reply,
      Checked("a tokenizer call", executor_.Control(tokenize, kRankCallTimeout)));
  const auto& tokens = reply.tokens().ids();
  TANDEM_ASSIGN_OR_RETURN(const uint32_t max_length,
                          MaxLength(request, tokens.size(), config_.max_seq_len()));
  return PromptWork{{tokens.begin(), tokens.end()}, request.sampling(), max_length};
}

Result<v1::NativeTicket> NativeLegs::ReadTicket(const v1::Handoff& handoff) const {
  v1::NativeTicket ticket;
  if (!ticket.ParseFromString(handoff.ticket())) {
    return Error{Code::kDataLoss, "the hand-off's ticket is malformed"};
  }
  if (ticket.revision() != config_.revision()) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("the KV is of revision {}, and this instance runs revision {}",
                             ticket.revision(), config_.revision())};
  }
  return ticket;
}

Status NativeLegs::ImportKv(DecodeLeg& leg, const std::string& address,
                            const v1::NativeTicket& ticket, SequenceId sequence) {
  KvChunkChecker checker(ticket.kv_bytes());
  v1::KvRequest write;
  write.set_sequence(sequence);
  write.mutable_write()->set_total_bytes(ticket.kv_bytes());
  const auto forward_to_rank = [&](v1::KvChunk& chunk) -> Status {
    TANDEM_RETURN_IF_ERROR(checker.Accept(chunk));
    metrics_.kv_bytes_received.Increment(chunk.data().size());
    write.mutable_write()->set_offset(chunk.offset());
    write.mutable_write()->mutable_data()->swap(*chunk.mutable_data());
    TANDEM_RETURN_IF_ERROR(Checked("a KV write", executor_.Kv(write, kRankCallTimeout)));
    return {};
  };
  TANDEM_RETURN_IF_ERROR(leg.PullKv(address, ticket.lease(), kLeaseTimeout, forward_to_rank));
  TANDEM_RETURN_IF_ERROR(checker.CheckComplete());
  metrics_.imported_tokens.Increment(ticket.prompt_tokens());
  return {};
}

}  // namespace tandem::agent
