#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "agent/worker/backend.h"

namespace tandem::worker {

// A rank's adapters, by the ids that the agent gives them. Files are read on a thread of their own,
// so that neither steps nor prompts wait for a slow volume.
class AdapterShelf {
 public:
  using Wanted = google::protobuf::RepeatedPtrField<v1::AppliedAdapter>;

  // The backend must outlive this, and all that Find gives.
  explicit AdapterShelf(Backend& backend) : backend_(backend) {}

  // For the control thread. It waits only a moment.
  v1::AdapterProgress Load(const v1::LoadAdapter& request);

  // For the execute thread.
  [[nodiscard]] Result<std::vector<ScaledAdapter>> Find(const Wanted& wanted) const;
  void Unload(uint32_t id);

 private:
  Backend& backend_;
  mutable std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<Adapter>> loaded_;

  // The control thread's own: the latest load, and its outcome once `loading_` has given it.
  uint32_t latest_id_ = 0;
  v1::AdapterProgress latest_;
  std::future<Result<std::unique_ptr<Adapter>>> loading_;
};

}  // namespace tandem::worker
