#pragma once

#include <memory>

#include "common/http/task.h"
#include "proto/instance.pb.h"
#include "router/attempt.h"
#include "router/metrics.h"
#include "router/resumption.h"
#include "router/verbatim_course.h"
// After task.h, which mends Boost's includes.
#include <boost/asio/steady_timer.hpp>

namespace tandem::router {

// What all requests share. It, and what it refers to, must outlive them.
struct Routing {
  CompletionQueue& queue;
  InstanceTable& table;
  v1::Caller caller;
  RouterMetrics metrics;
  Duration resume_timeout;
};

// One request's tokens, from as many attempts as it takes. Each attempt computes the prompt and the
// answer so far anew, and goes on from there. For a coroutine on the event loop.
class Generation {
 public:
  struct Order {
    // For the log.
    std::string id;
    std::string model;
    // What the native engine and the others get. The first is empty if `verbatim_only`.
    v1::PrefillRequest request;
    VerbatimCourse::Original verbatim;
    bool verbatim_only = false;
    // The client sees nothing until the end, so the answer may begin again on another revision.
    bool may_start_over = false;
  };

  struct Piece {
    // At least one token, or else `verbatim` bytes or a finish reason.
    v1::Output output;
    // Present if the answer begins here. Any earlier pieces are then void.
    std::optional<uint32_t> prompt_tokens;
    uint32_t cached_tokens = 0;
  };

  Generation(const Routing& routing, Order order);

  // Not after an error or a finish reason.
  Task<Result<Piece>> Next();

  // Frees the request on its instances, and makes the Next in progress, or else the next, fail.
  void Cancel(const Error& reason);

  // That of the last piece.
  [[nodiscard]] const std::string& revision() const { return order_.request.caller().revision(); }

 private:
  // Starts an attempt on `decode`, or takes the one in progress further.
  Task<Result<Piece>> Begin(Assignment decode);
  Task<Result<Piece>> Continue();
  // Notes what an attempt has given. False if that is nothing for the client.
  [[nodiscard]] bool Absorb(const v1::Output& output);
  // Withdraws an attempt that has given no token, if its instances are leaving and others are not.
  void Reconsider();
  // Whether another revision may take a request that the attempt's has refused. If so, the demand
  // now leaves the attempt's out.
  bool Redirect(const Error& refusal);
  // Ends the attempt. Succeeds when it is time for another.
  Task<Status> Recover(const Error& error);

  Task<Result<Assignment>> AwaitDecode();
  [[nodiscard]] Demand CurrentDemand() const;
  [[nodiscard]] Duration WorthWaiting(const Error& obstacle) const;
  // Returns early if the table changes or the request is cancelled.
  Task<void> Wait(Duration limit);

  const Routing& routing_;
  // Its request has the answer so far, and the revision and adapters that gave it.
  Order order_;
  const PrefixKeys prompt_keys_;
  // That revision's own name for its model.
  std::string base_model_;
  // What any revision must meet. CurrentDemand adds which one it must be.
  Demand demand_;
  Resumption resumption_;
  VerbatimCourse verbatim_;
  std::unique_ptr<Attempt> attempt_;
  boost::asio::steady_timer wake_;
  std::optional<Error> cancelled_;
};

}  // namespace tandem::router
