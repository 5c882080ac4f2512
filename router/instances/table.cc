#include "router/instances/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "common/text.h"

namespace tandem::router {
namespace {

constexpr size_t kMaxQuotedNameBytes = 256;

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

Result<Assignment> InstanceTable::PickDecode(const std::string& model,
                                             const std::optional<std::string>& revision,
                                             const Strikes& strikes) {
  Candidates candidates = PairedDecodes();
  std::erase_if(candidates, [&](const auto& decode) {
    return decode->state.model() != model || (revision && decode->state.revision() != *revision);
  });
  if (!candidates.empty()) {
    return PickBest(candidates, strikes);
  }
  TANDEM_RETURN_IF_ERROR(CheckModel(model));
  return Error{Code::kUnavailable,
               fmt::format("no prefill and decode of {} are ready for this model ({} "
                           "prefill and {} decode instances are ready)",
                           revision ? "revision " + *revision : "one revision",
                           CountReady(v1::ROLE_PREFILL), CountReady(v1::ROLE_DECODE))};
}

Result<Assignment> InstanceTable::PickPrefill(const std::string& revision, const Strikes& strikes) {
  Candidates candidates = Ready(v1::ROLE_PREFILL);
  std::erase_if(candidates,
                [&](const auto& prefill) { return prefill->state.revision() != revision; });
  if (candidates.empty()) {
    return Error{Code::kUnavailable,
                 fmt::format("no prefill instance of revision {} is ready", revision)};
  }
  return PickBest(candidates, strikes);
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
  for (const auto& [address, instance] : by_address_) {
    models.insert(instance->state.model());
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
  return !PairedDecodes().empty();
}

InstanceTable::Candidates InstanceTable::Ready(v1::Role role) const {
  Candidates ready;
  for (const auto& [address, instance] : by_address_) {
    if (instance->state.ready() && instance->state.role() == role) {
      ready.push_back(instance);
    }
  }
  return ready;
}

InstanceTable::Candidates InstanceTable::PairedDecodes() const {
  std::set<std::string_view> revisions;
  for (const auto& prefill : Ready(v1::ROLE_PREFILL)) {
    revisions.insert(prefill->state.revision());
  }
  Candidates decodes = Ready(v1::ROLE_DECODE);
  std::erase_if(decodes,
                [&](const auto& decode) { return !revisions.contains(decode->state.revision()); });
  return decodes;
}

Assignment InstanceTable::PickBest(const Candidates& candidates, const Strikes& strikes) {
  const auto strikes_load_turn = [&strikes](const std::shared_ptr<Instance>& instance) {
    const auto struck = strikes.find(instance->address);
    return std::tuple(struck == strikes.end() ? 0 : struck->second,
                      instance->own_legs + instance->state.legs_of_other_routers(),
                      instance->last_pick);
  };
  const auto& best = *std::ranges::min_element(candidates, {}, strikes_load_turn);
  best->last_pick = ++picks_;
  return Assignment(best);
}

}  // namespace tandem::router
