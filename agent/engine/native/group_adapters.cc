#include "agent/engine/native/group_adapters.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "agent/engine/adapter_check.h"
#include "agent/engine/call_wait.h"
#include "common/backoff.h"
#include "common/files.h"
#include "common/log.h"

namespace tandem::agent {
namespace {

using Entry = GroupAdapters::Catalog::Entry;

constexpr Duration kLookInterval = std::chrono::seconds(1);
constexpr Duration kLongestRetryDelay = std::chrono::minutes(1);
// Instances hear of an edit, or notice a new file, at different moments. Meanwhile requests that
// began on another still ask for what this one has given up.
constexpr Duration kLinger = 3 * kLookInterval;
// A network volume may show another node the old file for this long.
constexpr Duration kSupersededLinger = std::chrono::minutes(1);
// Twice what two whole orders have, which leaves room for those of long requests.
constexpr size_t kMaxSources = 256;

void Add(const v1::Adapter& adapter, std::shared_ptr<GroupAdapters::File> file,
         GroupAdapters::Hold& hold) {
  *hold.set.add_adapters() = adapter;
  v1::AppliedAdapter& applied = hold.applied.emplace_back();
  applied.set_id(file->id);
  applied.set_scale(adapter.scale());
  hold.files.push_back(std::move(file));
}

bool IsSame(const Entry& left, const Entry& right) {
  return left.failure == right.failure &&
         left.adapter.SerializeAsString() == right.adapter.SerializeAsString();
}

}  // namespace

// What has been loaded is kept when its file goes.
bool GroupAdapters::Source::IsOutdated(const std::string& stamp_now) const {
  return (!stamp_now.empty() && stamp_now != stamp) || (failure && Now() >= retry_at);
}

void GroupAdapters::Tend(const std::stop_token& stop) {
  TimePoint next_look = After(kLookInterval);
  while (!stop.stop_requested()) {
    if (const std::optional<std::string> path = NextToLoad()) {
      Load(*path, stop);
      continue;
    }
    std::unique_lock lock(mutex_);
    if (HasWork()) {
      continue;
    }
    const bool has_changed = UpdateCatalog();
    const std::vector<uint32_t> unused = Sweep();
    lock.unlock();
    std::ranges::for_each(unused, ranks_.unload);
    if (has_changed) {
      on_change_();
    }
    lock.lock();
    changed_.wait_until(lock, stop, next_look, [this] { return has_new_order_ || HasWork(); });
    lock.unlock();
    if (Now() >= next_look) {
      LookForChangedFiles();
      next_look = After(kLookInterval);
    }
  }
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  attempted_.notify_all();
}

void GroupAdapters::SetOrder(const AdapterOrder& order) {
  const std::lock_guard lock(mutex_);
  order_ = order;
  has_new_order_ = true;
  for (const v1::Adapter& adapter : order.set.adapters()) {
    Source& source = sources_[adapter.path()];
    source.is_due = source.is_due || !Find(adapter.path(), source.fingerprint);
  }
  changed_.notify_all();
}

void GroupAdapters::AwaitFirstCatalog() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return catalog_ != nullptr; });
}

std::shared_ptr<const GroupAdapters::Catalog> GroupAdapters::catalog() const {
  const std::lock_guard lock(mutex_);
  return catalog_;
}

Result<GroupAdapters::Hold> GroupAdapters::ByName(const std::string& name) {
  Hold hold;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : catalog_ ? std::span(catalog_->entries) : std::span<const Entry>()) {
    v1::Adapter adapter = entry.adapter;
    const bool applies = name.empty() ? adapter.merge() : adapter.name() == name;
    if (applies && !adapter.fingerprint().empty()) {
      adapter.set_merge(name.empty());
      Add(adapter, Find(adapter.path(), adapter.fingerprint()), hold);
    }
  }
  if (!name.empty() && hold.files.empty()) {
    // The router hears of that in a moment, and then knows whether another instance has it.
    return Error{Code::kUnavailable, "the adapter that was asked for is not served here"};
  }
  return hold;
}

Result<GroupAdapters::Hold> GroupAdapters::Exactly(const v1::AdapterSet& set, Lacking lacking,
                                                   const Call& call) {
  TANDEM_RETURN_IF_ERROR(CheckAdapters(set));
  Hold hold;
  for (const v1::Adapter& adapter : set.adapters()) {
    Result<std::shared_ptr<File>> file = Obtain(adapter, call);
    if (file.ok()) {
      Add(adapter, *std::move(file), hold);
      continue;
    }
    const bool is_unusable = file.error().code == Code::kNotFound;
    if (!is_unusable || !adapter.merge() || lacking == Lacking::kFails) {
      return Error{is_unusable ? Code::kUnavailable : file.error().code, file.error().message}
          .Within("the adapter " + adapter.name());
    }
  }
  return hold;
}

// kNotFound if that content cannot be loaded from the path.
Result<std::shared_ptr<GroupAdapters::File>> GroupAdapters::Obtain(const v1::Adapter& adapter,
                                                                   const Call& call) {
  const std::string& path = adapter.path();
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<File> file = Find(path, adapter.fingerprint())) {
    file->last_used = Now();
    return file;
  }
  lock.unlock();
  const std::string stamp = FileStamp(FullPath(path));
  lock.lock();
  if (!sources_.contains(path) && sources_.size() >= kMaxSources) {
    return Error{Code::kUnavailable, fmt::format("{} adapters are in use already", kMaxSources)};
  }
  Source& source = sources_[path];
  const bool has_nothing = !source.failure && !Find(path, source.fingerprint);
  if (source.is_due || has_nothing || source.IsOutdated(stamp)) {
    source.is_due = true;
    changed_.notify_all();
    const auto was_tried = [&, before = source.attempts] {
      return has_stopped_ || !sources_.contains(path) || sources_.at(path).attempts != before;
    };
    TANDEM_RETURN_IF_ERROR(
        WaitOnBehalfOf(call, "it to load", kQueueTimeout, attempted_, lock, was_tried));
  }
  if (std::shared_ptr<File> file = Find(path, adapter.fingerprint())) {
    return file;
  }
  const auto tried = sources_.find(path);
  if (has_stopped_ || tried == sources_.end()) {
    return Error{Code::kUnavailable, "the ranks have stopped"};
  }
  if (tried->second.failure) {
    return Error{Code::kNotFound, tried->second.failure->message};
  }
  return Error{Code::kNotFound,
               FullPath(path) + " differs from the file that the request began with"};
}

std::optional<std::string> GroupAdapters::NextToLoad() const {
  const std::lock_guard lock(mutex_);
  const auto due =
      std::ranges::find_if(sources_, [](const auto& one) { return one.second.is_due; });
  return due == sources_.end() ? std::nullopt : std::optional(due->first);
}

void GroupAdapters::Load(const std::string& path, const std::stop_token& stop) {
  const uint32_t id = ++last_id_;
  const std::string stamp = FileStamp(FullPath(path));
  const Result<std::string> loaded = ranks_.load(id, FullPath(path), stop);

  std::unique_lock lock(mutex_);
  Source& source = sources_.at(path);
  source.is_due = false;
  source.stamp = stamp;
  ++source.attempts;
  const bool is_new = loaded.ok() && !Find(path, *loaded);
  if (loaded.ok()) {
    source.fingerprint = *loaded;
    source.failure.reset();
    source.failures_in_a_row = 0;
  } else {
    const Error failure = loaded.error().Within("cannot load " + FullPath(path));
    if (!source.failure || source.failure->message != failure.message) {
      log::Warn("{}", failure.message);
    }
    source.failure = failure;
    source.retry_at = After(Backoff(++source.failures_in_a_row, kLookInterval, kLongestRetryDelay));
  }
  if (is_new) {
    files_.push_back(std::make_shared<File>(File{id, path, *loaded, Now()}));
    log::Info("loaded the adapter {}", FullPath(path));
  }
  attempted_.notify_all();
  lock.unlock();
  // After a failure, some ranks may have it.
  if (!is_new) {
    ranks_.unload(id);
  }
}

void GroupAdapters::LookForChangedFiles() {
  std::unique_lock lock(mutex_);
  const v1::AdapterSet ordered = order_ ? order_->set : v1::AdapterSet();
  for (const v1::Adapter& adapter : ordered.adapters()) {
    lock.unlock();
    const std::string stamp = FileStamp(FullPath(adapter.path()));
    lock.lock();
    Source& source = sources_.at(adapter.path());
    source.is_due = source.is_due || source.IsOutdated(stamp);
  }
}

std::string GroupAdapters::FullPath(const std::string& path) const {
  return std::filesystem::path(folder_) / path;
}

std::shared_ptr<GroupAdapters::File> GroupAdapters::Find(const std::string& path,
                                                         const std::string& fingerprint) const {
  const auto found = std::ranges::find_if(files_, [&](const std::shared_ptr<File>& file) {
    return file->path == path && file->fingerprint == fingerprint;
  });
  return found == files_.end() ? nullptr : *found;
}

bool GroupAdapters::HasWork() const {
  return std::ranges::any_of(sources_, [](const auto& one) { return one.second.is_due; });
}

bool GroupAdapters::IsOrdered(const std::string& path) const {
  return order_ && std::ranges::count(order_->set.adapters(), path, &v1::Adapter::path) > 0;
}

bool GroupAdapters::UpdateCatalog() {
  has_new_order_ = false;
  if (!order_) {
    return false;
  }
  Catalog catalog{.digest = order_->digest};
  for (const v1::Adapter& adapter : order_->set.adapters()) {
    const Source& source = sources_.at(adapter.path());
    Entry& entry = catalog.entries.emplace_back(Entry{adapter});
    entry.adapter.set_fingerprint(Find(adapter.path(), source.fingerprint) ? source.fingerprint
                                                                           : "");
    entry.failure = source.failure ? source.failure->message : "";
  }
  if (catalog_ && catalog_->digest == catalog.digest &&
      std::ranges::equal(catalog_->entries, catalog.entries, IsSame)) {
    return false;
  }
  catalog_ = std::make_shared<const Catalog>(std::move(catalog));
  changed_.notify_all();
  return true;
}

std::vector<uint32_t> GroupAdapters::Sweep() {
  std::vector<uint32_t> unused;
  std::erase_if(files_, [&](const std::shared_ptr<File>& file) {
    const bool is_served =
        IsOrdered(file->path) && sources_.at(file->path).fingerprint == file->fingerprint;
    if (is_served || file.use_count() > 1) {
      file->last_used = Now();
    }
    if (Now() < file->last_used + (IsOrdered(file->path) ? kSupersededLinger : kLinger)) {
      return false;
    }
    log::Info("unloaded the adapter {}", FullPath(file->path));
    unused.push_back(file->id);
    return true;
  });
  std::erase_if(sources_, [this](const auto& one) {
    const auto& [path, source] = one;
    return !IsOrdered(path) && !Find(path, source.fingerprint) &&
           Now() >= source.retry_at + kLinger;
  });
  return unused;
}

}  // namespace tandem::agent
