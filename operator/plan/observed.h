#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/problem.h"

// As much of a deployment's objects as planning needs. Whole pods would take ten times the memory.
namespace tandem::plan {

using Labels = std::map<std::string, std::string, std::less<>>;

struct ObservedConfigMap {
  kube::ObjectMeta meta;
  Labels labels;
  int ranks_per_pod = 1;
};

struct ObservedService {
  kube::ObjectMeta meta;
  Labels labels;
  nlohmann::json spec;
};

struct ObservedPod {
  kube::ObjectMeta meta;
  Labels labels;
  kube::WallTime created;
  // Set while it is ready.
  std::optional<kube::WallTime> ready_since;
  bool scheduled = false;
  // Some container has run.
  bool started = false;
  // The same of the engine's.
  bool agent_started = false;
  // The init container that is running. Empty for none.
  std::string init_step;
  // It has failed or succeeded, and will never run again.
  bool finished = false;
  std::vector<std::string> config_maps;
  std::optional<Problem> problem;

  // Empty if it has no such label.
  [[nodiscard]] std::string_view Label(std::string_view key) const;

  // Whether it runs or may yet.
  [[nodiscard]] bool live() const { return !finished && !meta.deleting; }
};

// The objects that one deployment controls, each kind in order of name.
struct Observed {
  std::vector<ObservedConfigMap> config_maps;
  std::vector<ObservedService> services;
  std::vector<ObservedPod> pods;
};

Labels LabelsOf(const nlohmann::json& object);

ObservedConfigMap ObserveConfigMap(const nlohmann::json& config_map);
ObservedService ObserveService(const nlohmann::json& service);
ObservedPod ObservePod(const nlohmann::json& pod);

}  // namespace tandem::plan
