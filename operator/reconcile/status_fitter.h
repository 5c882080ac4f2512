#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <utility>

#include "common/clock.h"
#include "common/result.h"
#include "operator/plan/status.h"

namespace tandem::reconcile {

// Keeps status flowing while the cluster's CRD is older than the operator. The server refuses a
// whole status for one field that it does not know, so those fields are learnt from its refusals,
// left out, and named in a condition. Thread-safe.
class StatusFitter {
 public:
  // What was learnt is forgotten after this long, since only a write shows that the CRD is new.
  static constexpr Duration kMemory = std::chrono::seconds(10);

  explicit StatusFitter(std::function<TimePoint()> now = Now) : now_(std::move(now)) {}

  // Makes `plan` one that the server takes, as far as is known. Returns whether it left anything
  // out; if so, another pass is due after kMemory.
  bool Fit(const nlohmann::json& deployment, plan::StatusPlan& plan);

  // Takes the failure of a status write. Returns whether it names more fields to leave out.
  bool Learn(const Error& error);

 private:
  std::set<std::string> Unknown();

  const std::function<TimePoint()> now_;

  std::mutex mutex_;
  // Such as "prefill.ranks" or, for every item of a list, "failures.rank".
  std::set<std::string> unknown_;
  TimePoint forget_at_;
};

}  // namespace tandem::reconcile
