#include "agent/engine/vllm/session.h"

#include <fmt/core.h>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/closure.h"
#include "agent/engine/external/conduct.h"
#include "agent/engine/vllm/event_stream.h"
#include "agent/engine/vllm/hand_off.h"
#include "common/hash.h"

namespace tandem::agent::vllm {
namespace {

constexpr std::string_view kRequestIdHeader = "X-Request-Id";
constexpr size_t kRequestIdBytes = 16;
// The client waits for its refusal meanwhile. Aborting the request frees the KV too.
constexpr auto kFreeingTimeout = std::chrono::seconds(2);

// Counts one for as long as it lives.
class Counted {
 public:
  explicit Counted(RequestCount& count) : count_(count), place_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

  [[nodiscard]] uint32_t place() const { return place_; }

 private:
  RequestCount& count_;
  const uint32_t place_;
};

// A client can ask for an answer of any length, so one that is too long is no fault of the
// server's.
Result<std::string> ReadAnswer(http::Client& client, const http::Patience& patience) {
  std::string answer;
  while (answer.size() <= kMaxAnswerBytes) {
    TANDEM_ASSIGN_OR_RETURN(const std::string part, client.Read(patience));
    if (part.empty()) {
      return answer;
    }
    answer += part;
  }
  return TooLong();
}

class VllmSession final : public Session {
 public:
  explicit VllmSession(const SessionOptions& options)
      : options_(options), conduct_(options.ranks, options.fail) {}

  [[nodiscard]] View view() const override { return {.serves = true}; }

  Status ServePrefill(const v1::PrefillRequest& request,
                      ReplyStream<v1::PrefillResult>& leg) override {
    TANDEM_ASSIGN_OR_RETURN(const auto body, PrefillBody(request.verbatim().body()));
    v1::PrefillResult result;
    result.set_decode_needs_request(true);
    if (body) {
      const Counted waiting(legs_);
      TANDEM_RETURN_IF_ERROR(CheckRoom(waiting));
      const Result<std::string> ticket = Prefill(request, *body, leg);
      TANDEM_RETURN_IF_ERROR(Conclude(ticket.ok() ? Status() : ticket.error()));
      result.set_ticket(*ticket);
    }
    TANDEM_RETURN_IF_ERROR(leg.Send(result));
    return closure_.HoldLease(leg);
  }

  Status ServeDecode(DecodeLeg& leg) override {
    const Counted reservation(legs_);
    TANDEM_RETURN_IF_ERROR(CheckRoom(reservation));
    // Both servers log the request by this id.
    const std::string id = RandomHex(kRequestIdBytes);
    v1::DecodeEvent reserved;
    reserved.mutable_reserved()->set_destination(id);
    TANDEM_RETURN_IF_ERROR(leg.Send(reserved));
    TANDEM_ASSIGN_OR_RETURN(const v1::Handoff handoff, leg.AwaitHandoff());
    Status outcome = Conclude(Decode(handoff, id, leg));
    if (!outcome.ok() && outcome.error().code == Code::kInvalidArgument) {
      std::ignore = FreeKv(handoff, id);
    }
    return outcome;
  }

  void Close(const Error& reason) override { closure_.Close(reason); }

 private:
  // The server queues as many again as it runs.
  [[nodiscard]] Status CheckRoom(const Counted& leg) const {
    if (leg.place() > 2 * options_.slots) {
      return Error{
          Code::kResourceExhausted,
          fmt::format("all {} slots are taken, and as many requests wait", options_.slots)};
    }
    return {};
  }

  Status Conclude(const Status& outcome) { return conduct_.Conclude(outcome, closure_); }

  // Closing the client's connection is what aborts the request.
  static Status Post(http::Client& client, const v1::VerbatimRequest& request,
                     std::string_view body, std::string_view id, const http::Patience& patience) {
    TANDEM_ASSIGN_OR_RETURN(
        const int status, client.Send({PathOf(request), body, {{kRequestIdHeader, id}}}, patience));
    if (status == 200) {
      return {};
    }
    const Result<std::string> refusal = client.ReadAll(patience, kMaxErrorBytes);
    // A refusal may quote the whole request, so its length is no fault of the server's.
    return RefusalOf(kName, status, refusal.ok() ? *refusal : refusal.error().message);
  }

  Result<std::string> Prefill(const v1::PrefillRequest& request, std::string_view body,
                              const Call& call) {
    const Counted sent(options_.in_flight);
    const http::Patience patience = closure_.PatienceFor(call, kLongestSilence);
    http::Client client({options_.address});
    TANDEM_RETURN_IF_ERROR(Post(client, request.verbatim(), body, request.destination(), patience));
    TANDEM_ASSIGN_OR_RETURN(const std::string answer, ReadAnswer(client, patience));
    return TicketIn(answer);
  }

  Status Decode(const v1::Handoff& handoff, std::string_view id, DecodeLeg& leg) {
    const v1::VerbatimRequest& request = handoff.verbatim();
    TANDEM_ASSIGN_OR_RETURN(const std::string body, DecodeBody(request.body(), handoff.ticket()));
    const Counted sent(options_.in_flight);
    const ReleasingCall call(leg, request.stream());
    const http::Patience patience =
        closure_.PatienceFor(call, request.stream() ? kLongestSilence : kLongestAnswer);
    http::Client client({options_.address});
    TANDEM_RETURN_IF_ERROR(Post(client, request, body, id, patience));
    if (request.stream()) {
      return RelayEvents(client, request.body(), leg);
    }
    TANDEM_ASSIGN_OR_RETURN(std::string answer, ReadAnswer(client, patience));
    TANDEM_RETURN_IF_ERROR(CheckAnswer(answer, /*stream=*/false));
    TANDEM_RETURN_IF_ERROR(FindFailure(answer, request.body()));
    return leg.Send(OutputEvent(std::move(answer), /*is_last=*/true));
  }

  // Decode may refuse what prefill took, since it sees fields that prefill did not. Only reading
  // the KV frees it before its timeout, so decode is sent what prefill was.
  Status FreeKv(const v1::Handoff& handoff, std::string_view id) {
    TANDEM_ASSIGN_OR_RETURN(const auto accepted, PrefillBody(handoff.verbatim().body()));
    if (!accepted || handoff.ticket().empty()) {
      return {};
    }
    TANDEM_ASSIGN_OR_RETURN(const std::string body, DecodeBody(*accepted, handoff.ticket()));
    http::Client client({options_.address});
    return Post(client, handoff.verbatim(), body, id, {After(kFreeingTimeout), closure_.token()});
  }

  Status RelayEvents(http::Client& client, std::string_view request, DecodeLeg& leg) {
    EventStream stream(request);
    while (!stream.ended()) {
      TANDEM_ASSIGN_OR_RETURN(const std::string part,
                              client.Read(closure_.PatienceFor(leg, kLongestSilence)));
      std::string events;
      const Status sound = stream.Feed(part, events);
      if (!events.empty()) {
        TANDEM_RETURN_IF_ERROR(leg.Send(OutputEvent(std::move(events), stream.ended())));
      }
      TANDEM_RETURN_IF_ERROR(sound);
    }
    return {};
  }

  const SessionOptions options_;
  Closure closure_;
  Conduct conduct_;
  RequestCount legs_ = 0;
};

}  // namespace

std::shared_ptr<Session> OpenSession(const SessionOptions& options) {
  return std::make_shared<VllmSession>(options);
}

}  // namespace tandem::agent::vllm
