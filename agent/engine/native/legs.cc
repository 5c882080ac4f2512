#include "agent/engine/native/legs.h"

#include <fmt/core.h>

#include "agent/engine/call_wait.h"
#include "agent/engine/native/kv_chunks.h"
#include "agent/engine/native/ticket_origin.h"
#include "common/rpc/release.h"

namespace tandem::agent {
namespace {

using Lacking = GroupAdapters::Lacking;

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

AdmissionLimits LimitsOf(const v1::AgentConfig& config) {
  const v1::NativeConfig& native = config.native();
  const uint64_t whole_slots = uint64_t{native.max_batch_size()} * config.max_seq_len();
  return {.groups = Topology::Of(native).groups,
          .slots = native.max_batch_size(),
          .kv_tokens = native.kv_cache_tokens() > 0 ? native.kv_cache_tokens() : whole_slots,
          .max_queue_size = native.max_queue_size()};
}

v1::Resume ResumeFrom(const v1::NativeTicket& ticket, const GroupAdapters::Hold& adapters) {
  v1::Resume resume;
  resume.mutable_adapters()->Add(adapters.applied.begin(), adapters.applied.end());
  resume.set_position(ticket.prompt_tokens());
  resume.set_token(ticket.first_token());
  *resume.mutable_sampling() = ticket.sampling();
  resume.set_max_length(ticket.max_length());
  return resume;
}

// A group's cache ends with its ranks, and so with their model. That leaves the adapters: each
// one's content and scale.
std::string WeightsOf(const v1::AdapterSet& adapters) {
  return adapters.SerializeAsString();
}

Error StillLoading() {
  return {Code::kUnavailable, "the model is still loading"};
}

// A request that has had its first token must not be turned away as a new one would be.
template <typename Value>
Result<Value> AsLoss(Result<Value> result) {
  if (!result.ok() && result.error().code == Code::kResourceExhausted) {
    return Error{Code::kUnavailable, result.error().message};
  }
  return result;
}

// The last of the KV may still be in our socket's buffer. The router hangs up when decode has used
// it, and until then a drain must not end.
void AwaitHangUp(const Call& leg) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable nothing;
  std::ignore =
      WaitOnBehalfOf(leg, "the router", kLeaseTimeout, nothing, lock, [] { return false; });
}

}  // namespace

NativeLegs::NativeLegs(const v1::AgentConfig& config, const NativeMetrics& metrics)
    : config_(config),
      metrics_(metrics),
      tokenizers_(StillLoading()),
      lobby_(LimitsOf(config), metrics, StillLoading()),
      leases_(metrics.leases) {}

void NativeLegs::Open(uint32_t number, const std::shared_ptr<RankGroup>& group) {
  lobby_.Open(number, group);
  tokenizers_.Open(number, group);
}

void NativeLegs::Close(uint32_t number, const Error& reason) {
  tokenizers_.Close(number, reason);
  lobby_.Close(number, reason);
}

Status NativeLegs::ServePrefill(const v1::PrefillRequest& request,
                                ReplyStream<v1::PrefillResult>& leg) {
  TANDEM_ASSIGN_OR_RETURN(const bool pulled, ComputeAndLend(request, leg));
  if (pulled) {
    AwaitHangUp(leg);
  }
  return {};
}

Result<bool> NativeLegs::ComputeAndLend(const v1::PrefillRequest& request,
                                        ReplyStream<v1::PrefillResult>& leg) {
  TANDEM_ASSIGN_OR_RETURN(PromptWork work, PreparePrompt(request, leg));
  v1::NativeTicket ticket;
  *ticket.mutable_release() = rpc::OwnRelease();
  ticket.set_revision(config_.revision());
  *ticket.mutable_revision_terms() = config_.revision_terms();
  ticket.set_prompt_tokens(work.tokens.size());
  ticket.set_max_length(work.max_length);
  *ticket.mutable_sampling() = work.sampling;
  ticket.set_suspect(request.suspect());

  // Only to choose the group. The cache goes by the adapters that the group then really has.
  work.weights = WeightsOf(request.adapters());
  TANDEM_ASSIGN_OR_RETURN(const auto reservation,
                          lobby_.Enter(leg, ticket.prompt_tokens(), lobby_.BestGroupFor(work)));
  RankGroup& group = *reservation->group();
  // A merged adapter that only this instance lacks must not take the base model down with it.
  const auto lacking = request.answer_so_far().empty() ? Lacking::kDropsMerged : Lacking::kFails;
  TANDEM_ASSIGN_OR_RETURN(const GroupAdapters::Hold adapters,
                          group.adapters().Exactly(request.adapters(), lacking, leg));
  work.adapters = adapters.applied;
  work.weights = WeightsOf(adapters.set);
  *ticket.mutable_adapters() = adapters.set;
  ExecutionLoop::Sequence sequence(group.loop(), leg, reservation->id(), reservation->seat().slot);
  sequence.StartPrompt(std::move(work));
  TANDEM_ASSIGN_OR_RETURN(const Progress progress, sequence.AwaitProgress());

  v1::PrefillResult result;
  result.set_prompt_tokens(ticket.prompt_tokens() - request.answer_so_far_size());
  result.set_cached_tokens(std::min(progress.cached_tokens, result.prompt_tokens()));
  metrics_.cached_tokens.Increment(progress.cached_tokens);
  *result.mutable_output() = progress.output;
  *result.mutable_adapters() = adapters.set;
  if (progress.output.finish_reason() != v1::FINISH_REASON_NONE) {
    TANDEM_RETURN_IF_ERROR(leg.Send(result));
    return false;
  }
  ticket.set_first_token(progress.output.tokens(0).id());
  ticket.set_kv_bytes(progress.kv_bytes);
  ticket.set_kv_parts(group.kv_parts());
  ticket.set_model_fingerprint(group.model_fingerprint());
  const auto send_ticket = [&](const std::string& lease) {
    ticket.set_lease(lease);
    result.set_ticket(ticket.SerializeAsString());
    return leg.Send(result);
  };
  TANDEM_RETURN_IF_ERROR(leases_.Hold({reservation->id(), progress.kv_bytes, reservation->group()},
                                      leg, kLeaseTimeout, send_ticket));
  return true;
}

Status NativeLegs::ServeKv(const v1::PullKvRequest& request, ReplyStream<v1::KvChunk>& peer) {
  TANDEM_ASSIGN_OR_RETURN(const LeasedKv kv, leases_.Find(request.lease()));
  const auto send_chunk = [&](uint64_t offset, std::string data) {
    metrics_.kv_bytes_sent.Increment(data.size());
    return peer.Send(MakeKvChunk(offset, std::move(data)));
  };
  TANDEM_RETURN_IF_ERROR(kv.group->ReadKv(kv.sequence, kv.bytes, send_chunk));
  leases_.Settle(request.lease());
  return {};
}

Status NativeLegs::ServeDecode(DecodeLeg& leg) {
  // Nobody knows the sequence's length until prefill has tokenized its prompt.
  const v1::DecodeRequest& opening = leg.opening();
  const uint32_t guess = opening.has_expected_length()
                             ? std::min(opening.expected_length(), config_.max_seq_len())
                             : config_.max_seq_len();
  // Before the queue, since an edit may remove them meanwhile.
  TANDEM_ASSIGN_OR_RETURN(GroupAdapters::Hold adapters, ChooseAdapters(leg));
  TANDEM_ASSIGN_OR_RETURN(auto reservation, lobby_.Enter(leg, guess));
  const auto lacking = opening.has_adapters() ? Lacking::kFails : Lacking::kDropsMerged;
  TANDEM_ASSIGN_OR_RETURN(adapters,
                          reservation->group()->adapters().Exactly(adapters.set, lacking, leg));
  v1::DecodeEvent event;
  *event.mutable_reserved()->mutable_adapters() = adapters.set;
  TANDEM_RETURN_IF_ERROR(leg.Send(event));

  TANDEM_ASSIGN_OR_RETURN(const v1::Handoff handoff, leg.AwaitHandoff());
  TANDEM_ASSIGN_OR_RETURN(const v1::NativeTicket ticket,
                          ReadTicket(handoff, *reservation->group()));
  const uint32_t length = std::min(ticket.max_length(), config_.max_seq_len());
  if (!reservation->Resize(length)) {
    // Holding on to too little while waiting for more could deadlock with others that do the same.
    reservation.reset();
    TANDEM_ASSIGN_OR_RETURN(reservation, AsLoss(lobby_.Enter(leg, length)));
  }
  RankGroup& group = *reservation->group();
  // The KV was computed with these, whatever has been ordered since.
  TANDEM_ASSIGN_OR_RETURN(adapters,
                          group.adapters().Exactly(ticket.adapters(), Lacking::kFails, leg));
  ExecutionLoop::Sequence sequence(group.loop(), leg, reservation->id(), reservation->seat().slot);
  TANDEM_RETURN_IF_ERROR(
      ImportKv(leg, handoff.prefill_address(), ticket, group, reservation->id()));
  sequence.StartDecode({ResumeFrom(ticket, adapters), ticket.suspect()});

  while (event.output().finish_reason() == v1::FINISH_REASON_NONE) {
    v1::Output& output = *event.mutable_output();
    TANDEM_ASSIGN_OR_RETURN(Progress progress, sequence.AwaitProgress(std::move(output)));
    output = std::move(progress.output);
    TANDEM_RETURN_IF_ERROR(leg.Send(event));
  }
  return {};
}

Status NativeLegs::ServeWhole(const v1::PrefillRequest& request,
                              ReplyStream<v1::PrefillResult>& call) {
  TANDEM_ASSIGN_OR_RETURN(PromptWork work, PreparePrompt(request, call));
  work.decodes = true;
  v1::PrefillResult result;
  result.set_prompt_tokens(work.tokens.size());
  TANDEM_ASSIGN_OR_RETURN(const auto reservation, lobby_.Enter(call, work.max_length));
  ExecutionLoop::Sequence sequence(reservation->group()->loop(), call, reservation->id(),
                                   reservation->seat().slot);
  sequence.StartPrompt(std::move(work));
  while (result.output().finish_reason() == v1::FINISH_REASON_NONE) {
    TANDEM_ASSIGN_OR_RETURN(Progress progress, sequence.AwaitProgress());
    *result.mutable_output() = std::move(progress.output);
    TANDEM_RETURN_IF_ERROR(call.Send(result));
  }
  return {};
}

Result<GroupAdapters::Hold> NativeLegs::ChooseAdapters(DecodeLeg& leg) {
  TANDEM_ASSIGN_OR_RETURN(const std::shared_ptr<RankGroup> group, lobby_.AnyGroup());
  const v1::DecodeRequest& opening = leg.opening();
  if (opening.has_adapters()) {
    return group->adapters().Exactly(opening.adapters(), Lacking::kFails, leg);
  }
  return group->adapters().ByName(opening.model() == config_.model().name() ? "" : opening.model());
}

Result<PromptWork> NativeLegs::PreparePrompt(const v1::PrefillRequest& request, const Call& call) {
  TANDEM_ASSIGN_OR_RETURN(std::vector<int32_t> tokens,
                          tokenizers_.Tokenize(request.prompt(), call));
  TANDEM_ASSIGN_OR_RETURN(const uint32_t max_length,
                          MaxLength(request, tokens.size(), config_.max_seq_len()));
  tokens.insert(tokens.end(), request.answer_so_far().begin(), request.answer_so_far().end());
  if (!request.answer_so_far().empty() && tokens.size() >= max_length) {
    return Error{Code::kInvalidArgument, "the answer that is to be resumed is complete"};
  }
  return PromptWork{std::move(tokens), request.sampling(), max_length, request.suspect()};
}

Result<v1::NativeTicket> NativeLegs::ReadTicket(const v1::Handoff& handoff,
                                                const RankGroup& group) const {
  v1::NativeTicket ticket;
  if (!ticket.ParseFromString(handoff.ticket())) {
    return Error{Code::kDataLoss, "the hand-off's ticket is malformed"};
  }
  TANDEM_RETURN_IF_ERROR(CheckOrigin(ticket, config_));
  if (ticket.model_fingerprint() != group.model_fingerprint()) {
    return Error{Code::kFailedPrecondition,
                 "prefill has other weights than this instance; give every pod the same file, and "
                 "a model from the hub a model.revision"};
  }
  if (ticket.kv_parts() != group.kv_parts()) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("the KV has {} parts, and this instance's model has {}",
                             ticket.kv_parts(), group.kv_parts())};
  }
  return ticket;
}

Status NativeLegs::ImportKv(DecodeLeg& leg, const std::string& address,
                            const v1::NativeTicket& ticket, RankGroup& group, SequenceId sequence) {
  const TimePoint start = Now();
  KvChunkChecker checker(ticket.kv_bytes());
  const auto forward_to_ranks = [&](v1::KvChunk& chunk) -> Status {
    TANDEM_RETURN_IF_ERROR(checker.Accept(chunk));
    metrics_.kv_bytes_received.Increment(chunk.data().size());
    return group.WriteKv(sequence, ticket.kv_bytes(), chunk.offset(),
                         std::move(*chunk.mutable_data()));
  };
  TANDEM_RETURN_IF_ERROR(leg.PullKv(address, ticket.lease(), kLeaseTimeout, forward_to_ranks));
  TANDEM_RETURN_IF_ERROR(checker.CheckComplete());
  metrics_.kv_transfer_seconds.Observe(ToSeconds(Now() - start));
  metrics_.imported_tokens.Increment(ticket.prompt_tokens());
  return {};
}

}  // namespace tandem::agent
