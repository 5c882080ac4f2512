#include "agent/engine/mindie/result_stream.h"

#include "agent/engine/external/answers.h"
#include "agent/engine/external/server.h"
#include "common/log.h"
#include "common/sleep.h"

namespace tandem::agent::mindie {
namespace {

// Three keep-alives, which come after 6 s of silence at most.
constexpr auto kLongestQuiet = std::chrono::seconds(20);
constexpr auto kReconnectDelay = std::chrono::milliseconds(200);

Status Open(http::Client& client, const std::stop_token& stop) {
  const http::Patience patience{After(kLongestQuiet), stop};
  TANDEM_ASSIGN_OR_RETURN(const int status, client.Send({"/dresult"}, patience));
  if (status == 200) {
    return {};
  }
  TANDEM_ASSIGN_OR_RETURN(std::string body, client.ReadAll(patience, kMaxErrorBytes));
  return ExpectOk(http::Response{.status = status, .body = std::move(body)});
}

Error Pump(http::Client& client, Mailboxes& mailboxes, const std::stop_token& stop) {
  RecordReader reader;
  while (true) {
    TANDEM_ASSIGN_OR_RETURN(const std::string part, client.Read({After(kLongestQuiet), stop}));
    if (part.empty()) {
      return {Code::kDataLoss, "it ended its results"};
    }
    std::vector<Record> records;
    const Status read = reader.Feed(part, records);
    for (Record& record : records) {
      mailboxes.Deliver(std::move(record));
    }
    TANDEM_RETURN_IF_ERROR(read);
  }
}

}  // namespace

void FollowResultStream(const ResultStream& stream) {
  const Endpoint& server = stream.fleet.servers[stream.server];
  const std::stop_token stop = stream.fleet.closure.token();
  TimePoint deadline = TimePoint::max();
  for (; !stop.stop_requested(); Sleep(kReconnectDelay, stop)) {
    http::Client client(server.inference);
    if (const Status opened = Open(client, stop); !opened.ok()) {
      if (Now() >= deadline) {
        stream.fail(FaultOfServer(server.ranks.List(), v1::Fault::CAUSE_PROTOCOL,
                                  "gives no results: " + opened.error().message));
      }
      continue;
    }
    stream.mailboxes.Connect(stream.server);
    const Error loss = Pump(client, stream.mailboxes, stop);
    // Whatever the cause, the requests may be tried again.
    const Error reason{
        Code::kUnavailable,
        fmt::format("the server of {}: {}", NameRanks(server.ranks.List()), loss.message)};
    stream.mailboxes.Disconnect(stream.server, reason);
    if (!stop.stop_requested()) {
      log::Warn("{}", reason.message);
      stream.fleet.conducts[stream.server].Note(loss);
    }
    deadline = After(stream.longest_outage);
  }
}

}  // namespace tandem::agent::mindie
