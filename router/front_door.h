#pragma once

#include "common/http/server.h"
#include "router/generation.h"
#include "router/openai/request.h"

namespace tandem::router {

// The OpenAI routes. For the event loop's thread only.
class FrontDoor {
 public:
  explicit FrontDoor(Routing routing);

  Task<void> Handle(http::Exchange& exchange);

  // Ends each open completion request with an error, and refuses later ones.
  void Close();

 private:
  [[nodiscard]] http::Response AnswerOtherRoute(const http::Request& request) const;
  Task<void> Complete(http::Exchange& exchange, Endpoint endpoint);

  // Sends the answer, or as much of it as comes before an error. Sets `streaming` once a header has
  // gone out, after which an error can only be an event.
  Task<Status> Relay(http::Exchange& exchange, const CompletionRequest& request,
                     const std::string& id, Generation& generation, bool& streaming);

  const Routing routing_;
  int64_t started_;
  bool closed_ = false;
  Listeners<> on_close_;
};

}  // namespace tandem::router
