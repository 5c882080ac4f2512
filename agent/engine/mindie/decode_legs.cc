#include "agent/engine/mindie/decode_legs.h"

#include <fmt/core.h>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"
#include "common/hash.h"
#include "common/quotation.h"

namespace tandem::agent::mindie {
namespace {

constexpr size_t kRequestIdBytes = 16;

v1::DecodeEvent Reservation(const Endpoint& server, uint64_t roster_id, const std::string& id) {
  v1::MindieDestination destination;
  destination.set_request_id(id);
  destination.set_roster_id(roster_id);
  destination.set_target(
      fmt::format("{};{}", server.inference.address.host, server.inter_comm_port));
  destination.set_port(std::to_string(server.inference.address.port));
  v1::DecodeEvent event;
  event.mutable_reserved()->set_destination(destination.SerializeAsString());
  return event;
}

Result<v1::DecodeEvent> Translate(Record record, const v1::MindieTicket& ticket) {
  if (record.kind == Record::Kind::kError) {
    return Error{Code::kUnavailable,
                 WithQuotation("MindIE's decode failed", Excerpt(record.value))};
  }
  if (record.kind == Record::Kind::kRetry) {
    // A prefill server reads a continuation's tokens only on the chat route.
    if (!ticket.chat()) {
      return Error{Code::kUnavailable, "MindIE's decode dropped the request for want of memory"};
    }
    TANDEM_RETURN_IF_ERROR(CheckAnswer(record.value, /*stream=*/false));
    v1::DecodeEvent event;
    event.mutable_output()->set_continuation(std::move(record.value));
    return event;
  }
  const bool is_last = record.kind == Record::Kind::kLastData;
  if (!ticket.stream() && !is_last) {
    return OutputEvent("", is_last);
  }
  // The stream's last event comes as a second last record, for which nobody need wait.
  if (ticket.stream() && is_last && !record.value.ends_with(kLastEvent)) {
    record.value += kLastEvent;
  }
  if (is_last || !record.value.empty()) {
    TANDEM_RETURN_IF_ERROR(CheckAnswer(record.value, ticket.stream()));
  }
  return OutputEvent(std::move(record.value), is_last);
}

// Succeeds only if the server is done with the request.
Status Relay(Mailboxes& mailboxes, const std::string& id, DecodeLeg& leg) {
  TANDEM_ASSIGN_OR_RETURN(const v1::Handoff handoff, leg.AwaitHandoff());
  v1::MindieTicket ticket;
  if (!ticket.ParseFromString(handoff.ticket())) {
    return Error{Code::kFailedPrecondition, "the ticket is not MindIE's"};
  }
  const ReleasingCall call(leg, ticket.stream());
  const TimePoint answer_deadline = After(kLongestAnswer);
  while (true) {
    const Duration timeout = ticket.stream() ? kLongestSilence : TimeUntil(answer_deadline);
    TANDEM_ASSIGN_OR_RETURN(Record record, mailboxes.Take(id, call, timeout));
    const bool is_last = record.kind != Record::Kind::kData;
    TANDEM_ASSIGN_OR_RETURN(const v1::DecodeEvent event, Translate(std::move(record), ticket));
    TANDEM_RETURN_IF_ERROR(leg.Send(event));
    if (is_last) {
      return {};
    }
  }
}

}  // namespace

Status ServeDecodeLeg(Fleet& fleet, Mailboxes& mailboxes, uint64_t roster_id, DecodeLeg& leg) {
  const std::string id = RandomHex(kRequestIdBytes);
  TANDEM_ASSIGN_OR_RETURN(const size_t index, mailboxes.Open(id));
  const Endpoint& server = fleet.servers[index];
  Status status = leg.Send(Reservation(server, roster_id, id));
  if (status.ok()) {
    status = Relay(mailboxes, id, leg);
  }
  mailboxes.Close(id);
  if (!status.ok()) {
    fleet.stopper.Stop(server.inference, id);
  }
  return fleet.conducts[index].Conclude(status, fleet.closure);
}

}  // namespace tandem::agent::mindie
