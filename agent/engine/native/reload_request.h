#pragma once

#include <future>
#include <stop_token>

#include "common/result.h"

namespace tandem::agent {

// How a command asks a group's keeper to load the model anew, and hears how that went.
class ReloadRequest {
 public:
  // Returns when the group serves again or has failed. The keeper bounds each of its waits.
  Status Ask() {
    asked_.request_stop();
    return outcome_.get();
  }

  [[nodiscard]] std::stop_token asked() const { return asked_.get_token(); }
  // The keeper calls this once, whether or not it has been asked.
  void Answer(const Status& outcome) { promise_.set_value(outcome); }

 private:
  std::stop_source asked_;
  std::promise<Status> promise_;
  std::shared_future<Status> outcome_ = promise_.get_future();
};

}  // namespace tandem::agent
