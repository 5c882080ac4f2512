#pragma once

#include <mutex>
#include <set>
#include <string>

#include "common/log.h"
#include "common/rpc/release.h"

namespace tandem::agent {

// Refuses callers of a release that this one cannot work with. They try again several times a
// second, so it logs each refusal only once. Any thread may use it.
class ReleaseGate {
 public:
  Status Admit(std::string_view own_name, const rpc::Party& caller) {
    Status status = rpc::CheckReleases({own_name, rpc::OwnRelease()}, caller);
    if (status.ok()) {
      return status;
    }
    const std::lock_guard lock(mutex_);
    if (logged_.size() == kMaxRemembered) {
      logged_.clear();
    }
    if (logged_.insert(status.error().message).second) {
      log::Warn("{}", status.error().message);
    }
    return status;
  }

 private:
  static constexpr size_t kMaxRemembered = 64;

  std::mutex mutex_;
  std::set<std::string> logged_;
};

}  // namespace tandem::agent
