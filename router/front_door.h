#pragma once

#include "common/http/server.h"
#include "router/instances/table.h"
#include "router/metrics.h"
#include "router/openai/request.h"

namespace tandem::router {

class CompletionQueue;
class Generation;

// The OpenAI routes. For the event loop's thread only.
class FrontDoor {
 public:
  // The queue and the table must outlive this.
  FrontDoor(CompletionQueue& queue, InstanceTable& table, v1::Caller caller,
            const RouterMetrics& metrics);

  Task<void> Handle(http::Exchange& exchange);

 private:
  [[nodiscard]] http::Response AnswerOtherRoute(const http::Request& request) const;
  Task<void> Complete(http::Exchange& exchange, Endpoint endpoint);

  // Sends the answer, or as much of it as comes before an error. Sets `streaming` once a header has
  // gone out, after which an error can only be an event.
  Task<Status> Relay(http::Exchange& exchange, CompletionRequest& request, Generation& generation,
                     bool& streaming);

  CompletionQueue& queue_;
  InstanceTable& table_;
  v1::Caller caller_;
  RouterMetrics metrics_;
  int64_t started_;
};

}  // namespace tandem::router
