#include "agent/worker/adapter_shelf.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "agent/shm/endpoint.h"

namespace tandem::worker {
namespace {

// A prompt waits this long for its turn to be tokenized.
constexpr auto kMoment = std::chrono::milliseconds(10);

}  // namespace

v1::AdapterProgress AdapterShelf::Load(const v1::LoadAdapter& request) {
  const auto is_reading = [this] {
    return loading_.valid() && loading_.wait_for(kMoment) != std::future_status::ready;
  };
  v1::AdapterProgress progress;
  if (request.id() != latest_id_) {
    // The agent has given up on that one, and what comes of it is dropped.
    if (is_reading()) {
      *progress.mutable_failure() =
          shm::ToFailure({Code::kUnavailable, "reading an earlier adapter has still not ended"});
      return progress;
    }
    latest_id_ = request.id();
    latest_.Clear();
    loading_ = std::async(std::launch::async, &Backend::LoadAdapter, &backend_, request.path());
  }
  if (is_reading()) {
    progress.set_pending(true);
    return progress;
  }
  if (loading_.valid()) {
    if (Result<std::unique_ptr<Adapter>> adapter = loading_.get(); adapter.ok()) {
      latest_.set_fingerprint((*adapter)->fingerprint());
      const std::lock_guard lock(mutex_);
      loaded_[latest_id_] = *std::move(adapter);
    } else {
      *latest_.mutable_failure() = shm::ToFailure(adapter.error());
    }
  }
  return latest_;
}

Result<std::vector<ScaledAdapter>> AdapterShelf::Find(const Wanted& wanted) const {
  std::vector<ScaledAdapter> adapters;
  const std::lock_guard lock(mutex_);
  for (const v1::AppliedAdapter& applied : wanted) {
    const auto found = loaded_.find(applied.id());
    if (found == loaded_.end()) {
      return Error{Code::kInternal, fmt::format("adapter {} is not loaded", applied.id())};
    }
    // Two names may stand for one file.
    const auto same = std::ranges::find(adapters, found->second, &ScaledAdapter::adapter);
    if (same != adapters.end()) {
      same->scale += applied.scale();
    } else {
      adapters.push_back({found->second, applied.scale()});
    }
  }
  std::erase_if(adapters, [](const ScaledAdapter& adapter) { return adapter.scale == 0; });
  return adapters;
}

void AdapterShelf::Unload(uint32_t id) {
  std::unique_lock lock(mutex_);
  auto unloaded = loaded_.extract(id);
  lock.unlock();
  unloaded = {};
  // Otherwise a rank stays as large as it was with the most adapters.
  malloc_trim(0);
}

}  // namespace tandem::worker
