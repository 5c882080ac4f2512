#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "operator/kube/object.h"
#include "operator/runtime/watcher.h"

namespace tandem::runtime {

// The last known state of one resource. `Item` is what is kept of each object, and has a
// kube::ObjectMeta called `meta`. Our own writes show at once, so that a pass never repeats the
// previous one's for want of the watch event. Thread-safe.
template <typename Item>
class Store final : public Mirror {
 public:
  using Summarize = std::function<Item(const nlohmann::json&)>;
  // Hears of an object as it was before a change and as it is after. It runs under the store's
  // lock, so it may not call the store.
  using Listener = std::function<void(const kube::ObjectMeta&)>;

  // `on_absence_change` runs, without the lock, when `absent` has a new answer.
  Store(
      Summarize summarize, Listener listener, std::function<void()> on_absence_change = [] {})
      : summarize_(std::move(summarize)),
        listener_(std::move(listener)),
        on_absence_change_(std::move(on_absence_change)) {}

  // Whether the server has said what exists. Before that, a missing object means nothing.
  [[nodiscard]] bool synced() const {
    const std::lock_guard lock(mutex_);
    return !version_.empty() || absent_;
  }

  // Whether the server does not serve the kind.
  [[nodiscard]] bool absent() const {
    const std::lock_guard lock(mutex_);
    return absent_;
  }

  [[nodiscard]] std::vector<kube::ObjectKey> Keys() const {
    const std::lock_guard lock(mutex_);
    std::vector<kube::ObjectKey> keys;
    keys.reserve(items_.size());
    for (const auto& entry : items_) {
      keys.push_back(entry.first);
    }
    return keys;
  }

  [[nodiscard]] size_t size() const {
    const std::lock_guard lock(mutex_);
    return items_.size();
  }

  // Null if there is none.
  [[nodiscard]] std::shared_ptr<const Item> Find(const kube::ObjectKey& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : found->second;
  }

  // `visit` runs under the store's lock, so it may not call the store.
  void ForEach(const std::function<void(const Item&)>& visit) const {
    const std::lock_guard lock(mutex_);
    for (const auto& entry : items_) {
      visit(*entry.second);
    }
  }

  // In order of name. A reference from another namespace counts for nothing, as in Kubernetes.
  [[nodiscard]] std::vector<Item> ControlledBy(const kube::ObjectMeta& owner) const {
    const std::lock_guard lock(mutex_);
    std::vector<Item> children;
    const std::string& namespace_name = owner.key.namespace_name;
    for (auto entry = by_controller_.lower_bound({owner.uid, {namespace_name, ""}});
         entry != by_controller_.end() && entry->first == owner.uid &&
         entry->second.namespace_name == namespace_name;
         ++entry) {
      children.push_back(*items_.at(entry->second));
    }
    return children;
  }

  // Takes the server's answer to a write of ours, unless the watch is already past it. The object
  // must be one that the watch selects.
  void RecordWrite(nlohmann::json object) {
    const Pointer item = Reduce(std::move(object));
    const std::lock_guard lock(mutex_);
    if (kube::IsNewer(item->meta.resource_version, version_)) {
      PutIfNewer(item);
      if (listing_) {
        listing_->written.push_back(item);
      }
    }
  }

  // Notes that the server has accepted our request to delete the object.
  void RecordDeletion(const kube::ObjectMeta& deleted) {
    const std::lock_guard lock(mutex_);
    const auto found = items_.find(deleted.key);
    if (found != items_.end() && found->second->meta.uid == deleted.uid) {
      found->second = AsDeleting(*found->second);
    }
  }

  void BeginList() override {
    const std::lock_guard lock(mutex_);
    listing_ = std::make_unique<Listing>();
  }

  void AddListed(nlohmann::json object) override {
    Pointer item = Reduce(std::move(object));
    const std::lock_guard lock(mutex_);
    listing_->listed.push_back(std::move(item));
  }

  void EndList(const std::string& resource_version) override {
    std::unique_lock lock(mutex_);
    // Nothing older is kept, not even with a higher version: the server may have been restored.
    for (const auto& entry : std::exchange(items_, {})) {
      listener_(entry.second->meta);
    }
    by_controller_.clear();
    for (const Pointer& item : listing_->listed) {
      PutIfNewer(item);
      listener_(item->meta);
    }
    for (const Pointer& item : listing_->written) {
      if (kube::IsNewer(item->meta.resource_version, resource_version)) {
        PutIfNewer(item);
      }
    }
    listing_.reset();
    version_ = resource_version;
    SetAbsent(false, std::move(lock));
  }

  void MarkAbsent() override {
    std::unique_lock lock(mutex_);
    items_.clear();
    by_controller_.clear();
    listing_.reset();
    SetAbsent(true, std::move(lock));
  }

  void Apply(kube::Change change, nlohmann::json object) override {
    const Pointer item = Reduce(std::move(object));
    const std::lock_guard lock(mutex_);
    version_ = item->meta.resource_version;
    if (change == kube::Change::kBookmark) {
      return;
    }
    const auto held = items_.find(item->meta.key);
    if (held != items_.end()) {
      listener_(held->second->meta);
    }
    if (change != kube::Change::kDeleted) {
      PutIfNewer(item);
    } else if (held != items_.end() &&
               !kube::IsNewer(held->second->meta.resource_version, version_)) {
      by_controller_.erase({held->second->meta.controller.uid, held->first});
      items_.erase(held);
    }
    listener_(item->meta);
  }

 private:
  using Pointer = std::shared_ptr<const Item>;

  struct Listing {
    std::vector<Pointer> listed;
    // Our writes since it began, which the list may be too old to have.
    std::vector<Pointer> written;
  };

  [[nodiscard]] Pointer Reduce(nlohmann::json object) const {
    if (const auto meta = object.find("metadata"); meta != object.end() && meta->is_object()) {
      meta->erase("managedFields");
    }
    return std::make_shared<const Item>(summarize_(object));
  }

  static Pointer AsDeleting(Item item) {
    item.meta.deleting = true;
    return std::make_shared<const Item>(std::move(item));
  }

  void SetAbsent(bool absent, std::unique_lock<std::mutex> lock) {
    const bool changed = std::exchange(absent_, absent) != absent;
    lock.unlock();
    if (changed) {
      on_absence_change_();
    }
  }

  void PutIfNewer(Pointer item) {
    Pointer& held = items_[item->meta.key];
    if (held) {
      if (!kube::IsNewer(item->meta.resource_version, held->meta.resource_version)) {
        return;
      }
      // A deletion cannot be undone, so an event without the mark is from before ours.
      if (held->meta.deleting && held->meta.uid == item->meta.uid) {
        item = AsDeleting(*item);
      }
      by_controller_.erase({held->meta.controller.uid, held->meta.key});
    }
    by_controller_.emplace(item->meta.controller.uid, item->meta.key);
    held = std::move(item);
  }

  const Summarize summarize_;
  const Listener listener_;
  const std::function<void()> on_absence_change_;

  mutable std::mutex mutex_;
  // Every change up to this resource version is in `items_`. Later ones there are our own.
  std::string version_;
  bool absent_ = false;
  std::map<kube::ObjectKey, Pointer> items_;
  // The controller's UID and the key, for each of `items_`.
  std::set<std::pair<std::string, kube::ObjectKey>> by_controller_;
  std::unique_ptr<Listing> listing_;
};

}  // namespace tandem::runtime
