#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "agent/exchange/exchange.h"

namespace tandem::worker {

// The exchange as a backend sees it. During the warm-up it finds out whose weights are at fault:
// once a term that is not finite has been added, every rank has it.
class WarmUpExchange final : public exchange::Exchange {
 public:
  // The group's exchange must outlive this.
  explicit WarmUpExchange(exchange::Exchange& group) : group_(group) {}

  void EndWarmUp() { warming_up_ = false; }
  // Whether a sum has failed for a reason other than this rank's term.
  [[nodiscard]] bool group_failed() const { return group_failed_; }

  [[nodiscard]] uint32_t index() const override { return group_.index(); }
  [[nodiscard]] uint32_t size() const override { return group_.size(); }
  void BeginStep(uint64_t step) override { group_.BeginStep(step); }
  void FailStep(const Error& reason) override { group_.FailStep(reason); }

  Status Sum(const exchange::Tensor& tensor) override {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (warming_up_ && !std::ranges::all_of(tensor.values, is_finite)) {
      return Error{
          Code::kDataLoss,
          fmt::format("its \"{}\" is not finite; its weights may be corrupt", tensor.name)};
    }
    Status status = group_.Sum(tensor);
    group_failed_ = group_failed_ || !status.ok();
    return status;
  }

 private:
  exchange::Exchange& group_;
  bool warming_up_ = true;
  bool group_failed_ = false;
};

}  // namespace tandem::worker
