#include "router/instances/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/rpc/release.h"
#include "common/text.h"

namespace tandem::router {
namespace {

constexpr size_t kMaxQuotedNameBytes = 256;

bool Offers(const v1::InstanceState& state, const std::string& model) {
  return state.model() == model || std::ranges::count(state.adapters(), model) > 0;
}

bool Meets(const v1::InstanceState& state, const Demand& demand) {
  return Offers(state, demand.model) &&
         (!demand.revision || state.revision() == *demand.revision) &&
         (!demand.max_seq_len_above || state.max_seq_len() > *demand.max_seq_len_above) &&
         !demand.full_revisions.contains(state.revision()) &&
         (!demand.verbatim_only || state.verbatim());
}

bool Reaches(const v1::InstanceState& from, const v1::InstanceState& to) {
  return !from.has_links() || std::ranges::count(from.links().peer_ids(), to.links().id()) > 0;
}

bool CanFeed(const Instance& prefill, const Instance& decode) {
  return prefill.IsReadyAs(v1::ROLE_PREFILL) &&
         prefill.state.revision() == decode.state.revision() &&
         Reaches(prefill.state, decode.state) && Reaches(decode.state, prefill.state) &&
         rpc::WorkTogether(prefill.state.release(), decode.state.release());
}

rpc::Party PartyOf(const Instance& instance) {
  return {instance.state.instance(), instance.state.release()};
}

}  // namespace

Assignment::Assignment(std::shared_ptr<Instance> instance) : instance_(std::move(instance)) {
  ++instance_->own_legs;
}

Assignment::~Assignment() {
  if (instance_) {
    --instance_->own_legs;
  }
}

void InstanceTable::Add(const std::shared_ptr<Instance>& instance) {
  by_address_[instance->address] = instance;
}

void InstanceTable::Remove(const std::string& address) {
  by_address_.erase(address);
}

void InstanceTable::NoteChange(TimePoint now) {
  const bool had_pair = std::exchange(has_pair_, HasReadyPair());
  if (had_pair && !has_pair_) {
    pair_lost_ = now;
  }
  on_change_.Notify();
}

Result<Assignment> InstanceTable::PickDecode(const Demand& demand, const Strikes& strikes) {
  const std::vector<Pool> pools = Pools(demand);
  if (pools.empty()) {
    return Explain(demand);
  }
  return Assign(ChooseInstance(chooser_.Choose(pools, strikes).decodes, strikes));
}

Result<Assignment> InstanceTable::PickPrefill(const Instance& decode, const Strikes& strikes,
                                              const PrefixKeys& prompt) {
  Candidates candidates = Ready(v1::ROLE_PREFILL);
  std::erase_if(candidates, [&](const auto& prefill) { return !CanFeed(*prefill, decode); });
  if (candidates.empty()) {
    return Error{Code::kUnavailable, fmt::format("no prefill instance of revision {} is ready",
                                                 decode.state.revision())};
  }
  std::shared_ptr<Instance> chosen = ChooseInstance(candidates, strikes);
  if (const std::shared_ptr<Instance> holder = prefixes_.HolderOf(prompt, candidates);
      holder && IsWorthKeeping(*holder, *chosen, strikes)) {
    chosen = holder;
  }
  prefixes_.Note(prompt, chosen);
  return Assign(chosen);
}

bool InstanceTable::CanServe(const Demand& demand) const {
  return std::ranges::any_of(by_address_, [&](const auto& entry) {
    return Meets(entry.second->state, demand) && IsPaired(*entry.second);
  });
}

bool InstanceTable::IsPaired(const Instance& decode) const {
  return decode.IsReadyAs(v1::ROLE_DECODE) &&
         std::ranges::any_of(by_address_,
                             [&](const auto& entry) { return CanFeed(*entry.second, decode); });
}

TimePoint InstanceTable::HopeUntil(Duration grace) const {
  for (const auto& [address, instance] : by_address_) {
    if (instance->state.recovering()) {
      return TimePoint::max();
    }
  }
  return pair_lost_ ? *pair_lost_ + grace : TimePoint();
}

std::vector<std::string> InstanceTable::Models() const {
  std::set<std::string> models;
  const bool has_pair = HasReadyPair();
  for (const auto& [address, instance] : by_address_) {
    if (!has_pair || IsPaired(*instance)) {
      models.insert(instance->state.model());
      models.insert(instance->state.adapters().begin(), instance->state.adapters().end());
    }
  }
  models.erase("");
  return {models.begin(), models.end()};
}

Status InstanceTable::CheckModel(const std::string& model) const {
  const std::vector<std::string> models = Models();
  if (models.empty()) {
    return Error{Code::kUnavailable, "no prefill or decode instance is running"};
  }
  if (!std::ranges::binary_search(models, model)) {
    return Error{Code::kNotFound,
                 fmt::format("the model '{}' does not exist; this endpoint serves '{}'",
                             Abbreviate(model, kMaxQuotedNameBytes), fmt::join(models, "', '"))};
  }
  return {};
}

size_t InstanceTable::CountReady(v1::Role role) const {
  return Ready(role).size();
}

bool InstanceTable::HasReadyPair() const {
  return std::ranges::any_of(by_address_,
                             [this](const auto& entry) { return IsPaired(*entry.second); });
}

bool InstanceTable::KnowsVerbatimEngine() const {
  return std::ranges::any_of(by_address_,
                             [](const auto& entry) { return entry.second->state.verbatim(); });
}

std::string InstanceTable::ReleaseConflict() const {
  const Candidates prefills = Ready(v1::ROLE_PREFILL);
  for (const auto& [address, instance] : by_address_) {
    if (instance->present && !instance->IsUsable()) {
      return rpc::CheckReleases({"the router", rpc::OwnRelease()}, PartyOf(*instance))
          .error()
          .message;
    }
    if (!instance->IsReadyAs(v1::ROLE_DECODE) || IsPaired(*instance)) {
      continue;
    }
    for (const auto& prefill : prefills) {
      const Status agreed = rpc::CheckReleases(PartyOf(*instance), PartyOf(*prefill));
      if (prefill->state.revision() == instance->state.revision() && !agreed.ok()) {
        return agreed.error().message;
      }
    }
  }
  return "";
}

Candidates InstanceTable::Ready(v1::Role role) const {
  Candidates ready;
  for (const auto& [address, instance] : by_address_) {
    if (instance->IsReadyAs(role)) {
      ready.push_back(instance);
    }
  }
  return ready;
}

std::vector<Pool> InstanceTable::Pools(const Demand& demand) const {
  std::map<std::string_view, Pool> by_revision;
  for (const auto& [address, instance] : by_address_) {
    if (instance->IsReadyAs(v1::ROLE_PREFILL)) {
      by_revision[instance->state.revision()].prefills.push_back(instance);
    }
  }
  for (const auto& decode : Ready(v1::ROLE_DECODE)) {
    Pool& pool = by_revision[decode->state.revision()];
    const auto feeds_it = [&decode](const auto& prefill) { return CanFeed(*prefill, *decode); };
    if (Meets(decode->state, demand) && std::ranges::any_of(pool.prefills, feeds_it)) {
      pool.decodes.push_back(decode);
    }
  }
  std::vector<Pool> pools;
  for (auto& [revision, pool] : by_revision) {
    if (!pool.decodes.empty()) {
      pools.push_back(std::move(pool));
    }
  }
  return pools;
}

Error InstanceTable::Explain(const Demand& demand) const {
  // A model that is loading or recovering beside another is not listed, but it does exist.
  const bool is_present = std::ranges::any_of(by_address_, [&](const auto& entry) {
    return entry.second->present && Offers(entry.second->state, demand.model);
  });
  if (!is_present) {
    TANDEM_RETURN_IF_ERROR(CheckModel(demand.model));
  }
  const std::string conflict = ReleaseConflict();
  return {Code::kUnavailable,
          fmt::format("no prefill and decode of {} are ready for this {} ({} "
                      "prefill and {} decode instances are ready){}{}",
                      demand.revision ? "revision " + *demand.revision : "one revision",
                      demand.max_seq_len_above ? "model and length" : "model",
                      CountReady(v1::ROLE_PREFILL), CountReady(v1::ROLE_DECODE),
                      conflict.empty() ? "" : "; ", conflict)};
}

Assignment InstanceTable::Assign(const std::shared_ptr<Instance>& instance) {
  instance->last_pick = ++picks_;
  return Assignment(instance);
}

}  // namespace tandem::router
