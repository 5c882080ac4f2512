#pragma once

#include <memory>

#include "common/http/task.h"
#include "proto/instance.pb.h"
#include "router/instances/table.h"

namespace tandem::router {

class CompletionQueue;

// One request's course through a prefill and a decode instance. Destroying it frees the request on
// both. For a coroutine on the event loop.
class Generation {
 public:
  // The arguments must outlive this.
  Generation(CompletionQueue& queue, InstanceTable& table, const v1::Caller& caller);
  ~Generation();

  // Reserves a decode slot, so that no prompt is computed in vain; runs the prompt on prefill; and
  // passes prefill's ticket to decode. Returns the first token. The request's caller is filled in.
  Task<Result<v1::PrefillResult>> Start(const std::string& model, v1::PrefillRequest request);

  // The next tokens, at least one. Not after an error or a finish reason.
  Task<Result<v1::Output>> Next();

  // Makes the Start or Next in progress, or else the next, fail.
  void Cancel();

 private:
  struct DecodeLeg;
  struct PrefillLeg;

  // Opens both legs afresh.
  Task<Status> Pair(const std::string& model, v1::PrefillRequest& request);
  Task<Status> Reserve(const std::string& model, std::optional<uint32_t> expected_length);
  Task<Status> OpenPrefill(v1::PrefillRequest& request);
  Task<Status> HandOff(const std::string& ticket);

  CompletionQueue& queue_;
  InstanceTable& table_;
  v1::Caller caller_;
  std::unique_ptr<DecodeLeg> decode_;
  // Open until decode has the KV: it is the lease.
  std::unique_ptr<PrefillLeg> prefill_;
  bool cancelled_ = false;
};

}  // namespace tandem::router
