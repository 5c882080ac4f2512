#include "agent/engine/native/serving_groups.h"

#include <algorithm>
#include <set>

namespace tandem::agent {
namespace {

using Catalog = GroupAdapters::Catalog;
using Catalogs = std::vector<std::shared_ptr<const Catalog>>;

const Catalog::Entry* EntryOf(const std::string& name, const Catalog& catalog) {
  const auto found = std::ranges::find_if(
      catalog.entries, [&](const Catalog::Entry& entry) { return entry.adapter.name() == name; });
  return found == catalog.entries.end() ? nullptr : &*found;
}

bool Fulfils(const Catalog::Entry* entry, const v1::Adapter& ordered) {
  return entry != nullptr && entry->adapter.path() == ordered.path() &&
         entry->adapter.scale() == ordered.scale() && entry->adapter.merge() == ordered.merge();
}

AdapterHealth HealthOf(const v1::Adapter& ordered, const Catalogs& catalogs) {
  using State = AdapterHealth::State;
  AdapterHealth health{ordered.name(), catalogs.empty() ? State::kLoading : State::kReady};
  for (const auto& catalog : catalogs) {
    const Catalog::Entry* entry = EntryOf(ordered.name(), *catalog);
    if (!Fulfils(entry, ordered)) {
      health.state = State::kLoading;
    } else if (!entry->failure.empty()) {
      return {ordered.name(), State::kFailed, entry->failure};
    } else {
      health.fingerprint = entry->adapter.fingerprint();
    }
  }
  return health;
}

// While no group serves, those of the order: a request should wait for them as for the model.
std::vector<std::string> ServedNames(const v1::AdapterSet& ordered, const Catalogs& catalogs) {
  std::set<std::string> names;
  if (catalogs.empty()) {
    for (const v1::Adapter& adapter : ordered.adapters()) {
      names.insert(adapter.name());
    }
    return {names.begin(), names.end()};
  }
  for (const Catalog::Entry& first : catalogs.front()->entries) {
    const auto serves_it = [&](const std::shared_ptr<const Catalog>& catalog) {
      const Catalog::Entry* entry = EntryOf(first.adapter.name(), *catalog);
      return entry != nullptr && !entry->adapter.fingerprint().empty();
    };
    if (std::ranges::all_of(catalogs, serves_it)) {
      names.insert(first.adapter.name());
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace

void ServingGroups::Add(uint32_t number, const std::shared_ptr<RankGroup>& group) {
  const std::lock_guard lock(mutex_);
  groups_[number] = group;
  group->adapters().SetOrder(adapters_);
}

void ServingGroups::Remove(uint32_t number) {
  const std::lock_guard lock(mutex_);
  groups_.erase(number);
}

std::shared_ptr<RankGroup> ServingGroups::Find(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = groups_.find(number);
  return found == groups_.end() ? nullptr : found->second;
}

void ServingGroups::SetAdapters(const AdapterOrder& order) {
  const std::lock_guard lock(mutex_);
  adapters_ = order;
  for (const auto& [number, group] : groups_) {
    group->adapters().SetOrder(order);
  }
}

void ServingGroups::DescribeAdapters(EngineHealth& health) const {
  const std::lock_guard lock(mutex_);
  Catalogs catalogs;
  for (const auto& [number, group] : groups_) {
    if (std::shared_ptr<const Catalog> catalog = group->adapters().catalog()) {
      catalogs.push_back(std::move(catalog));
    }
  }
  const auto lagging = std::ranges::find_if(
      catalogs, [this](const auto& catalog) { return catalog->digest != adapters_.digest; });
  if (!catalogs.empty()) {
    health.adapter_order = lagging == catalogs.end() ? adapters_.digest : (*lagging)->digest;
  }
  for (const v1::Adapter& adapter : adapters_.set.adapters()) {
    health.adapters.push_back(HealthOf(adapter, catalogs));
  }
  health.served_adapters = ServedNames(adapters_.set, catalogs);
}

void ServingGroups::set_log_level(log::Level level) {
  const std::lock_guard lock(mutex_);
  log_level_ = level;
}

std::optional<log::Level> ServingGroups::log_level() const {
  const std::lock_guard lock(mutex_);
  return log_level_;
}

}  // namespace tandem::agent
