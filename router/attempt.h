#pragma once

#include <memory>

#include "common/http/task.h"
#include "proto/instance.pb.h"
#include "router/instances/table.h"
#include "router/resumption.h"

namespace tandem::router {

class CompletionQueue;

// A request's course through one prefill and one decode instance. Destroying it frees the request
// on both. For a coroutine on the event loop.
class Attempt {
 public:
  // The queue, the table and the keys must outlive this.
  Attempt(CompletionQueue& queue, InstanceTable& table, Assignment decode,
          const PrefixKeys& prompt);
  ~Attempt();

  // Reserves the decode slot, so that no prompt is computed in vain; runs the prompt on a prefill;
  // and passes prefill's ticket to decode. Returns the first token. The request's caller must have
  // the decode's revision. This sets its destination, and its adapters to those that `model` stands
  // for unless it has an answer so far.
  Task<Result<v1::PrefillResult>> Start(const std::string& model, v1::PrefillRequest& request,
                                        const Strikes& strikes);

  // Decode's next output. Not after an error or a finish reason.
  Task<Result<v1::Output>> Next();

  // Makes the Start or Next in progress, or else the next, fail.
  void Cancel();

  // Makes Start fail with `reason`. Only before the stage kTransfer.
  void Withdraw(const Error& reason);

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] const Instance& decode() const;

  // Where `error`, which Start or Next returned, befell it.
  [[nodiscard]] Setback Locate(Error error) const;

 private:
  struct DecodeLeg;
  struct PrefillLeg;

  Task<Status> Reserve(const std::string& model, v1::PrefillRequest& request);
  Task<Status> Prefill(const v1::PrefillRequest& request, const Strikes& strikes,
                       v1::PrefillResult& result);
  Task<Status> HandOff(const v1::PrefillRequest& request, const v1::PrefillResult& result);

  void OnDecodeLost(const Loss& loss);
  void OnPrefillLost(const Loss& loss);
  // Names the leg's instance in an error that is not the request's own fault.
  [[nodiscard]] Status Attribute(const Status& status, const Assignment& leg) const;

  CompletionQueue& queue_;
  InstanceTable& table_;
  const PrefixKeys& prompt_;
  std::unique_ptr<DecodeLeg> decode_;
  // Open until decode has the KV: it is the lease.
  std::unique_ptr<PrefillLeg> prefill_;
  Stage stage_ = Stage::kQueue;
  // Why the calls have little time left, if they have.
  std::optional<Error> decode_loss_;
  std::optional<Error> prefill_loss_;
  std::optional<Error> withdrawal_;
  bool cancelled_ = false;
};

}  // namespace tandem::router
