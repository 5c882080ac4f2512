#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "operator/kube/client.h"

namespace tandem::kube::testing {

struct Answer {
  std::string body = "{}";
  int status = 200;
  std::string retry_after;
  // How the connection fails once the body is out.
  std::optional<Code> failure;
};

// Gives prepared answers in order, for what a real API server cannot be made to do on demand.
struct ScriptedServer {
  std::deque<Answer> answers;
  std::vector<Request> requests;
  std::vector<std::string> tokens;

  Client MakeClient(Config config = {});
};

class ScriptedTransport final : public Transport {
 public:
  explicit ScriptedTransport(ScriptedServer& server) : server_(server) {}

  Result<ResponseHead> Send(const Request& request, const Credentials& credentials,
                            const BodySink& sink, const std::stop_token& /*stop*/) override {
    server_.requests.push_back(request);
    server_.tokens.push_back(credentials.token);
    if (server_.answers.empty()) {
      return Error{Code::kUnavailable, "connection refused"};
    }
    const Answer answer = std::move(server_.answers.front());
    server_.answers.pop_front();
    const ResponseHead head{answer.status, answer.retry_after};
    TANDEM_RETURN_IF_ERROR(sink(head, answer.body));
    if (answer.failure) {
      return Error{*answer.failure, "connection lost"};
    }
    return head;
  }

 private:
  ScriptedServer& server_;
};

inline Client ScriptedServer::MakeClient(Config config) {
  return {std::make_unique<ScriptedTransport>(*this), std::move(config), {.field_manager = "test"}};
}

}  // namespace tandem::kube::testing
