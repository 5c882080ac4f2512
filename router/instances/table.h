#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/result.h"
#include "proto/instance.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tandem::router {

struct Instance {
  // IP:PORT of its agent.
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  // As last reported; not ready while its watch is down.
  v1::InstanceState state;
  // Legs that this router has open on it.
  uint32_t own_legs = 0;
  uint64_t last_pick = 0;
};

// Counts one leg on an instance for as long as it lives, and keeps the Instance alive.
class Assignment {
 public:
  explicit Assignment(std::shared_ptr<Instance> instance);
  Assignment(Assignment&&) noexcept = default;
  Assignment& operator=(Assignment&&) = delete;
  ~Assignment();

  [[nodiscard]] const Instance& instance() const { return *instance_; }

 private:
  std::shared_ptr<Instance> instance_;
};

// The instances that the router knows, and the choice among them. For the event loop's thread only.
class InstanceTable {
 public:
  void Add(const std::shared_ptr<Instance>& instance);
  void Remove(const std::string& address);

  // The least-loaded ready decode for `model` that has a ready prefill of its revision. Equals take
  // turns. kNotFound if instances are known and none has that model; otherwise kUnavailable.
  Result<Assignment> PickDecode(const std::string& model);
  Result<Assignment> PickPrefill(const std::string& revision);

  // The models of all instances that have reported, ready or not.
  [[nodiscard]] std::vector<std::string> Models() const;
  [[nodiscard]] Status CheckModel(const std::string& model) const;

  [[nodiscard]] size_t CountReady(v1::Role role) const;
  [[nodiscard]] bool HasReadyPair() const;

 private:
  using Candidates = std::vector<std::shared_ptr<Instance>>;

  [[nodiscard]] Candidates Ready(v1::Role role) const;
  [[nodiscard]] Candidates PairedDecodes() const;
  Assignment PickLeastLoaded(const Candidates& candidates);

  std::map<std::string, std::shared_ptr<Instance>> by_address_;
  uint64_t picks_ = 0;
};

}  // namespace tandem::router
