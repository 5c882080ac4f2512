#include "agent/engine/mindie/prefill_legs.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"

namespace tandem::agent::mindie {
namespace {

Result<v1::PrefillResult> ReadAnswer(std::string_view body, const v1::VerbatimRequest& request,
                                     const std::string& request_id) {
  const nlohmann::json answer = ParseOrNull(body);
  if (TextOf(answer, "reqId") != request_id) {
    return Error{Code::kDataLoss,
                 fmt::format("the answer, of {} bytes, is not that of the request", body.size())};
  }
  const bool is_last = FieldOf(answer, "isLastResp") == true;
  // Decode repeats the first token in an answer that is not streamed.
  std::string output = request.stream() || is_last ? TextOf(answer, "output") : "";
  if (is_last || !output.empty()) {
    TANDEM_RETURN_IF_ERROR(CheckAnswer(output, request.stream()));
  }
  v1::PrefillResult result;
  *result.mutable_output() = OutputEvent(std::move(output), is_last).output();
  v1::MindieTicket ticket;
  ticket.set_chat(request.chat());
  ticket.set_stream(request.stream());
  result.set_ticket(ticket.SerializeAsString());
  return result;
}

// The server answers once it has the first token, and decode has taken the request over.
Result<v1::PrefillResult> Prefill(const Endpoint& server, const v1::VerbatimRequest& request,
                                  const v1::MindieDestination& destination,
                                  const http::Patience& patience) {
  http::Query query{.path = PathOf(request),
                    .body = request.body(),
                    .headers = {{"req-type", "prefill"},
                                {"req-id", destination.request_id()},
                                {"d-target", destination.target()},
                                {"d-port", destination.port()}}};
  if (request.continued()) {
    query.headers.emplace_back("is-recompute", "true");
  }
  TANDEM_ASSIGN_OR_RETURN(const http::Response answer,
                          http::Client(server.inference).Fetch(query, patience, kMaxAnswerBytes));
  if (answer.status != 200) {
    return RefusalOf(kName, answer.status, answer.body);
  }
  return ReadAnswer(answer.body, request, destination.request_id());
}

}  // namespace

Status PrefillLegs::Serve(const v1::VerbatimRequest& request,
                          const v1::MindieDestination& destination,
                          ReplyStream<v1::PrefillResult>& leg) {
  TANDEM_ASSIGN_OR_RETURN(const size_t index, TakeServer());
  const Endpoint& server = fleet_.servers[index];
  const Result<v1::PrefillResult> result =
      Prefill(server, request, destination, fleet_.closure.PatienceFor(leg, kLongestSilence));
  GiveBack(index);
  Status outcome =
      fleet_.conducts[index].Conclude(result.ok() ? Status() : result.error(), fleet_.closure);
  if (!result.ok()) {
    if (result.error().code != Code::kInvalidArgument) {
      fleet_.stopper.Stop(server.inference, destination.request_id());
    }
    return outcome;
  }
  TANDEM_RETURN_IF_ERROR(leg.Send(*result));
  return fleet_.closure.HoldLease(leg);
}

Result<size_t> PrefillLegs::TakeServer() {
  const std::lock_guard lock(mutex_);
  const auto least = std::ranges::min_element(loads_);
  if (*least >= fleet_.max_requests_of_server) {
    return Error{Code::kResourceExhausted,
                 fmt::format("each prefill server has {} requests", *least)};
  }
  ++*least;
  return static_cast<size_t>(least - loads_.begin());
}

void PrefillLegs::GiveBack(size_t server) {
  const std::lock_guard lock(mutex_);
  --loads_[server];
}

}  // namespace tandem::agent::mindie
