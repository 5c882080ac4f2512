#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/result.h"
#include "router/instances/balance.h"
#include "router/instances/instance.h"
#include "router/instances/prefix_memory.h"

namespace tandem::router {

// What a request needs of a revision.
struct Demand {
  // The base model's name, or an adapter's.
  std::string model;
  // Any, if absent.
  std::optional<std::string> revision;
  // A limit that the request has turned out to exceed.
  std::optional<uint32_t> max_seq_len_above;
  // Those that have just had no room for it.
  std::set<std::string> full_revisions;
  // The native engine would refuse it.
  bool verbatim_only = false;
};

// Counts one leg on an instance for as long as it lives, and keeps the Instance alive.
class Assignment {
 public:
  explicit Assignment(std::shared_ptr<Instance> instance);
  Assignment(Assignment&&) noexcept = default;
  Assignment& operator=(Assignment&&) = delete;
  ~Assignment();

  [[nodiscard]] const Instance& instance() const { return *instance_; }
  Listeners<const Loss&>& on_loss() { return instance_->on_loss; }

 private:
  std::shared_ptr<Instance> instance_;
};

// The instances that the router knows, and the choice among them. For the event loop's thread only.
class InstanceTable {
 public:
  void Add(const std::shared_ptr<Instance>& instance);
  void Remove(const std::string& address);

  // To be called when an instance has gone, has begun or ceased to be ready or recovering, or has
  // other links or adapters.
  void NoteChange(TimePoint now);
  Listeners<>& on_change() { return on_change_; }

  // A ready decode that meets the demand and has a ready prefill; balance.h says which. kNotFound
  // if instances are known and none has that model; otherwise kUnavailable.
  Result<Assignment> PickDecode(const Demand& demand, const Strikes& strikes = {});
  Result<Assignment> PickPrefill(const Instance& decode, const Strikes& strikes = {},
                                 const PrefixKeys& prompt = {});

  // Whether PickDecode would succeed.
  [[nodiscard]] bool CanServe(const Demand& demand) const;
  // Whether it is ready, and has a ready prefill.
  [[nodiscard]] bool IsPaired(const Instance& decode) const;

  // Until when a new request that finds no pair has reason to wait for one: for as long as an
  // instance is recovering, and for `grace` after the last pair was lost.
  [[nodiscard]] TimePoint HopeUntil(Duration grace) const;

  // The models and adapters that a ready pair serves. With no such pair, those of all that have
  // reported.
  [[nodiscard]] std::vector<std::string> Models() const;
  [[nodiscard]] Status CheckModel(const std::string& model) const;

  [[nodiscard]] size_t CountReady(v1::Role role) const;
  [[nodiscard]] bool HasReadyPair() const;
  // Whether any instance takes requests as the client wrote them.
  [[nodiscard]] bool KnowsVerbatimEngine() const;
  // Names two programs whose releases keep them apart, or is empty.
  [[nodiscard]] std::string ReleaseConflict() const;

 private:
  [[nodiscard]] Candidates Ready(v1::Role role) const;
  [[nodiscard]] std::vector<Pool> Pools(const Demand& demand) const;
  [[nodiscard]] Error Explain(const Demand& demand) const;
  Assignment Assign(const std::shared_ptr<Instance>& instance);

  std::map<std::string, std::shared_ptr<Instance>> by_address_;
  uint64_t picks_ = 0;
  RevisionChooser chooser_;
  PrefixMemory prefixes_;
  // As of the last NoteChange.
  bool has_pair_ = false;
  std::optional<TimePoint> pair_lost_;
  Listeners<> on_change_;
};

}  // namespace tandem::router
