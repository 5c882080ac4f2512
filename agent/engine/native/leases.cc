#include "agent/engine/native/leases.h"

#include "agent/engine/call_wait.h"
#include "common/hash.h"

namespace tandem::agent {
namespace {

constexpr size_t kLeaseNameBytes = 16;

}  // namespace

Status Leases::Hold(const LeasedKv& kv, const Call& call, Duration timeout,
                    const Announce& announce) {
  const std::string lease = RandomHex(kLeaseNameBytes);
  std::unique_lock lock(mutex_);
  open_[lease] = kv;
  count_.Increment();
  lock.unlock();
  Status status = announce(lease);
  lock.lock();
  if (status.ok()) {
    status = WaitOnBehalfOf(call, "decode to pull the KV", timeout, settled_, lock,
                            [&] { return !open_.contains(lease); });
  }
  open_.erase(lease);
  count_.Decrement();
  return status;
}

Result<LeasedKv> Leases::Find(const std::string& lease) const {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(lease);
  if (found == open_.end()) {
    return Error{Code::kUnavailable, "the lease on the prompt's KV has ended"};
  }
  return found->second;
}

void Leases::Settle(const std::string& lease) {
  const std::lock_guard lock(mutex_);
  open_.erase(lease);
  settled_.notify_all();
}

}  // namespace tandem::agent
