#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/engine/engine.h"
#include "agent/engine/rank_control.h"
#include "proto/rank.pb.h"

namespace tandem::agent {

// The adapters on one group's ranks: those that are ordered, and those that requests still use or
// bring along. Any thread may use it.
class GroupAdapters {
 public:
  // How it reaches the ranks.
  struct Ranks {
    // Gives the file's fingerprint.
    std::function<Result<std::string>(uint32_t id, const std::string& path, const std::stop_token&)>
        load;
    std::function<void(uint32_t id)> unload;
  };

  // One content of one path, on every rank.
  struct File {
    uint32_t id = 0;
    std::string path;
    std::string fingerprint;
    TimePoint last_used;
  };

  // A request's adapters, which stay loaded while it has this. Its sequence must end first.
  struct Hold {
    v1::AdapterSet set;
    std::vector<v1::AppliedAdapter> applied;
    std::vector<std::shared_ptr<File>> files;
  };

  // The last order that has taken effect.
  struct Catalog {
    struct Entry {
      // Its fingerprint is empty if nothing is served under the name.
      v1::Adapter adapter;
      // Why the file as it is now cannot be loaded. An earlier content may still be served.
      std::string failure;
    };

    std::string digest;
    std::vector<Entry> entries;
  };

  // `on_change` follows each change of the catalog.
  GroupAdapters(std::string folder, Ranks ranks, std::function<void()> on_change)
      : folder_(std::move(folder)), ranks_(std::move(ranks)), on_change_(std::move(on_change)) {}

  // Loads and unloads until `stop`. It needs a thread of its own.
  void Tend(const std::stop_token& stop);

  // The order takes effect all at once, when each of its files has been tried.
  void SetOrder(const AdapterOrder& order);
  // After an order, while Tend runs. Each load has a deadline.
  void AwaitFirstCatalog();
  // Null until an order has taken effect.
  [[nodiscard]] std::shared_ptr<const Catalog> catalog() const;

  // The adapter of that name, or with an empty name those that are merged.
  Result<Hold> ByName(const std::string& name);

  enum class Lacking { kFails, kDropsMerged };
  // Just these contents, which it loads if it must. kUnavailable if it cannot.
  Result<Hold> Exactly(const v1::AdapterSet& set, Lacking lacking, const Call& call);

 private:
  // What is known of one path.
  struct Source {
    bool is_due = false;
    uint64_t attempts = 0;
    // Of the file, just before the last attempt.
    std::string stamp;
    // Of the last attempt that succeeded.
    std::string fingerprint;
    std::optional<Error> failure;
    int failures_in_a_row = 0;
    TimePoint retry_at;

    [[nodiscard]] bool IsOutdated(const std::string& stamp_now) const;
  };

  std::optional<std::string> NextToLoad() const;
  void Load(const std::string& path, const std::stop_token& stop);
  void LookForChangedFiles();
  Result<std::shared_ptr<File>> Obtain(const v1::Adapter& adapter, const Call& call);
  [[nodiscard]] std::string FullPath(const std::string& path) const;

  // These need `mutex_` held.
  [[nodiscard]] std::shared_ptr<File> Find(const std::string& path,
                                           const std::string& fingerprint) const;
  [[nodiscard]] bool HasWork() const;
  [[nodiscard]] bool IsOrdered(const std::string& path) const;
  // Whether the catalog has changed.
  bool UpdateCatalog();
  // The ids to unload.
  std::vector<uint32_t> Sweep();

  const std::string folder_;
  const Ranks ranks_;
  const std::function<void()> on_change_;

  mutable std::mutex mutex_;
  // The first wakes Tend, and the second the requests.
  std::condition_variable_any changed_;
  std::condition_variable attempted_;
  std::optional<AdapterOrder> order_;
  bool has_new_order_ = false;
  bool has_stopped_ = false;
  // Each path of the order is here. Only Tend removes one.
  std::map<std::string, Source> sources_;
  // A file that only this refers to is unused.
  std::vector<std::shared_ptr<File>> files_;
  std::shared_ptr<const Catalog> catalog_;
  // Tend's own.
  uint32_t last_id_ = 0;
};

}  // namespace tandem::agent
