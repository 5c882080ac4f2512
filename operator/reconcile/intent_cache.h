#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/result.h"
#include "operator/kube/object.h"
#include "operator/plan/intent.h"
#include "operator/reconcile/caches.h"

namespace tandem::reconcile {

// Parsing and rendering would be most of a pass, and few passes follow an edit. So the intents of
// the deployments with the latest passes are kept. Thread-safe, with one pass at a time for each.
class IntentCache {
 public:
  // An intent takes about 100 KiB, and a deployment's passes come in bursts.
  static constexpr std::size_t kCapacity = 32;

  explicit IntentCache(plan::Renderer renderer) : renderer_(std::move(renderer)) {}

  // What plan::ResolveIntent gives, valid until the deployment's next pass. If the spec is invalid,
  // the error's message lists its mistakes.
  Result<std::shared_ptr<const plan::Intent>> Resolve(const Deployment& deployment,
                                                      const plan::Observed& observed);

  [[nodiscard]] const plan::Renderer& renderer() const { return renderer_; }

 private:
  // All that an intent depends on, but for the counts of the PDScalers.
  struct Basis {
    std::string uid;
    std::int64_t generation = 0;
    // Once etcd has been restored, a generation can come again with another spec.
    std::string spec;
    // Of the ConfigMaps that store renderings.
    std::vector<std::string> stored_versions;
    std::set<std::string> stale_templates;

    bool operator==(const Basis&) const = default;
  };

  struct Entry {
    kube::ObjectKey key;
    Basis basis;
    std::shared_ptr<plan::Intent> intent;
  };

  static Basis BasisOf(const Deployment& deployment, const plan::Observed& observed);

  std::optional<Entry> Take(const kube::ObjectKey& key);
  void Put(Entry entry);

  const plan::Renderer renderer_;

  std::mutex mutex_;
  // The latest first.
  std::list<Entry> entries_;
};

}  // namespace tandem::reconcile
