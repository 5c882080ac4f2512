#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/result.h"
#include "proto/instance.pb.h"
#include "router/instances/listeners.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tandem::router {

// The end of an instance's Watch.
struct Loss {
  // kUnavailable, and names the instance.
  Error error;
  // It was cut off, frozen or powered off, so its peers have not been told either.
  bool silent = false;
};

// By address, how often an instance has just failed a request.
using Strikes = std::map<std::string, uint32_t>;

struct Instance {
  // IP:PORT of its agent.
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  // As last reported; neither ready nor recovering while its watch is down.
  v1::InstanceState state;
  // Legs that this router has open on it.
  uint32_t own_legs = 0;
  uint64_t last_pick = 0;
  Listeners<const Loss&> on_loss;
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

  // To be called when an instance has gone, or has begun or ceased to be ready or recovering.
  void NoteChange(TimePoint now);
  Listeners<>& on_change() { return on_change_; }

  // A ready decode for `model` that has a ready prefill of its revision: of those with the fewest
  // strikes, the least loaded. Equals take turns. kNotFound if instances are known and none has
  // that model; otherwise kUnavailable.
  Result<Assignment> PickDecode(const std::string& model,
                                const std::optional<std::string>& revision = std::nullopt,
                                const Strikes& strikes = {});
  Result<Assignment> PickPrefill(const std::string& revision, const Strikes& strikes = {});

  // Until when a new request that finds no pair has reason to wait for one: for as long as an
  // instance is recovering, and for `grace` after the last pair was lost.
  [[nodiscard]] TimePoint HopeUntil(Duration grace) const;

  // The models of all instances that have reported, ready or not.
  [[nodiscard]] std::vector<std::string> Models() const;
  [[nodiscard]] Status CheckModel(const std::string& model) const;

  [[nodiscard]] size_t CountReady(v1::Role role) const;
  [[nodiscard]] bool HasReadyPair() const;

 private:
  using Candidates = std::vector<std::shared_ptr<Instance>>;

  [[nodiscard]] Candidates Ready(v1::Role role) const;
  [[nodiscard]] Candidates PairedDecodes() const;
  Assignment PickBest(const Candidates& candidates, const Strikes& strikes);

  std::map<std::string, std::shared_ptr<Instance>> by_address_;
  uint64_t picks_ = 0;
  // As of the last NoteChange.
  bool has_pair_ = false;
  std::optional<TimePoint> pair_lost_;
  Listeners<> on_change_;
};

}  // namespace tandem::router
