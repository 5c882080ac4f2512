#include "operator/api/mindie_ranges.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "operator/api/fields.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/overlay.h"

namespace tandem::api::mindie {
namespace {

using nlohmann::json;

constexpr int kAny = std::numeric_limits<int>::max();
constexpr int kMaxTokens = 4'194'304;
// What a rank table can hold.
constexpr int kMaxServers = 60;
constexpr int kMaxRanks = 512;

class Checker {
 public:
  Checker(const json& config, Role role, FieldErrors& errors)
      : config_(config), role_(role), errors_(errors) {}

  [[nodiscard]] const json& At(const Place& place) const { return ValueAt(config_, place); }

  // Nothing if it is absent or wrong.
  std::optional<int> Integer(const Place& place, Range range) {
    const json& value = At(place);
    if (value.is_number_integer() && value.get<double>() >= range.min &&
        value.get<double>() <= range.max) {
      return value.get<int>();
    }
    if (!value.is_null()) {
      Fail(place, fmt::format("must be a whole number from {} to {}, not {}", range.min, range.max,
                              Show(value)));
    }
    return std::nullopt;
  }

  void OneOf(const Place& place, const json& choices) {
    const json& value = At(place);
    if (!value.is_null() && std::find(choices.begin(), choices.end(), value) == choices.end()) {
      Fail(place, fmt::format("must be one of {}, not {}", choices.dump(), Show(value)));
    }
  }

  // An integer in `range` that is also at most `limit`, the value of the setting `limit_name`.
  void AtMost(const Place& place, Range range, std::optional<int> limit,
              std::string_view limit_name) {
    if (const auto value = Integer(place, range); value && limit && *value > *limit) {
      Fail(place, fmt::format("{0} is more than {1} {2}; set it to {2}, or raise {1} to {0}",
                              *value, limit_name, *limit));
    }
  }

  void Fail(const Place& place, const std::string& message) {
    errors_.push_back({FieldOf(role_, place), message});
  }

 private:
  const json& config_;
  Role role_;
  FieldErrors& errors_;
};

void CheckPorts(Checker& check) {
  const auto port = check.Integer(Server("port"), {1024, 65535});
  for (const char* key : {"managementPort", "metricsPort", "interCommPort"}) {
    check.Integer(Server(key), {1024, 65535});
  }
  if (check.Integer(Backend("multiNodesInferPort"), {1024, 65535}) == port && port) {
    check.Fail(Server("port"), fmt::format("{} is also multiNodesInferPort; change one", *port));
  }
}

// A custom scene can remove what its base gave.
void CheckEssentials(Checker& check) {
  for (const Place& place :
       {Server("port"), Server("managementPort"), Server("metricsPort"), Server("interCommPort"),
        Backend("multiNodesInferPort"), Schedule("cacheBlockSize"), Schedule("maxBatchSize")}) {
    if (check.At(place).is_null()) {
      check.Fail(place, "is missing; give it here, or in the scene's mindie.serverDefaults");
    }
  }
}

void CheckPlainRanges(Checker& check) {
  check.Integer(Server("maxLinkNum"), {1, 4096});
  check.Integer(Server("tokenTimeout"), {1, 3600});
  check.Integer(Server("e2eTimeout"), {1, 65535});
  check.Integer(Server("maxRequestLength"), {1, 100});
  // The server allows ten, but a role has devices and a ModelConfig for one.
  check.OneOf(Backend("modelInstanceNumber"), json::array({1}));
  check.Integer(Backend("tokenizerProcessNumber"), {1, 32});
  check.OneOf(Deploy("truncation"), {-1, 0, 1, true, false});
  check.OneOf(ModelEntry("modelInstanceType"), json::array({"Standard", "StandardMock"}));
  check.OneOf(ModelEntry("backendType"), {"atb", "torch", "ms"});
  if (check.Integer(ModelEntry("npuMemSize"), {-1, kAny}) == 0) {
    check.Fail(ModelEntry("npuMemSize"), "is 0; give gigabytes, or -1 for all that is free");
  }
  check.OneOf(Schedule("cacheBlockSize"), {16, 32, 48, 64, 80, 96, 112, 128});
  check.OneOf(Schedule("templateType"), json::array({"Standard", "Mix"}));
  check.OneOf(Schedule("templateName"), json::array({"Standard_LLM"}));
  check.Integer(Schedule("prefillTimeMsPerReq"), {0, 1000});
  check.Integer(Schedule("decodeTimeMsPerReq"), {0, 1000});
  check.Integer(Schedule("maxQueueDelayMicroseconds"), {500, 1'000'000});
  check.Integer(Schedule("maxFirstTokenWaitTime"), {0, 3'600'000});
}

void CheckBatches(Checker& check) {
  const auto batch = check.Integer(Schedule("maxBatchSize"), {1, 819'200});
  check.AtMost(Schedule("maxPrefillBatchSize"), {1, 819'200}, batch, "maxBatchSize");
  check.AtMost(Schedule("maxPreemptCount"), {0, 819'200}, batch, "maxBatchSize");
  check.AtMost(Schedule("maxN"), {1, 8192}, batch, "maxBatchSize");
  if (check.Integer(ModelEntry("cpuMemSize"), {0, kAny}) == 0 &&
      check.At(Schedule("maxPreemptCount")) != 0) {
    check.Fail(ModelEntry("cpuMemSize"),
               "is 0, which leaves preempted requests no room; raise it, or set maxPreemptCount "
               "to 0");
  }
  check.AtMost(Deploy("maxInputTokenLen"), {1, kMaxTokens},
               check.Integer(Schedule("maxPrefillTokens"), {1, kMaxTokens}), "maxPrefillTokens");
  check.AtMost(Schedule("maxIterTimes"), {1, kAny}, check.Integer(Deploy("maxSeqLen"), {1, kAny}),
               "maxSeqLen");
}

void CheckExperts(Checker& check) {
  const Place cutoff = DeepSeek("enable_init_routing_cutoff");
  if (check.Integer(DeepSeek("ep_level"), {1, 2}) == 2 && check.At(cutoff) == true) {
    check.Fail(cutoff, "needs ep_level 1, not 2; set it to false, or ep_level to 1");
  }
  const Place scaling = DeepSeek("topk_scaling_factor");
  if (const json& factor = check.At(scaling); factor.is_number()) {
    if (factor <= 0 || factor > 1) {
      check.Fail(scaling, "must be above 0 and at most 1, not " + Show(factor));
    } else if (factor != 1 && check.At(cutoff) != true) {
      check.Fail(scaling, "needs enable_init_routing_cutoff; set that to true, or remove this");
    }
  }
  const Place level = DeepSeek("eplb/level");
  check.Integer(level, {0, kAny});
  check.Integer(DeepSeek("eplb/num_redundant_experts"), {0, kAny});
  const bool has_map = !check.At(DeepSeek("eplb/expert_map_file")).is_null();
  if (has_map && check.At(level) == 0) {
    check.Fail(level, "is 0, which leaves spec.model.expertMapFile unused; remove one of them");
  } else if (!has_map && check.At(level) == 1) {
    check.Fail(level, "is 1, which needs spec.model.expertMapFile; give that, or remove this");
  }
}

void CheckPlugins(Checker& check) {
  const json& plugins = check.At(ModelEntry("plugin_params"));
  // The parser does not recurse, so no depth of nesting troubles it.
  if (plugins.is_string() && !json::accept(plugins.get_ref<const std::string&>())) {
    check.Fail(ModelEntry("plugin_params"), "must hold JSON, or be \"\" for no plugin");
  }
}

void CheckDenseGroup(Checker& check, const Layout& layout) {
  const Place place = DeepSeek("parallel_options/dense_mlp_local_tp");
  const int world = layout.WorldSize();
  const int tp = layout.parallelism.tp;
  std::vector<int> valid = {1};
  for (int size = tp + 1; size <= world; ++size) {
    if (world % size == 0 && (size <= layout.ranks_per_pod || size == world)) {
      valid.push_back(size);
    }
  }
  const int size = check.Integer(place, {-1, kMaxRanks}).value_or(1);
  if (size > 1 && std::ranges::find(valid, size) == valid.end()) {
    check.Fail(place, fmt::format("{} must divide the {} ranks, be more than tp {}, and be at most "
                                  "a pod's {} ranks or all of them; use one of: {}",
                                  size, world, tp, layout.ranks_per_pod, fmt::join(valid, ", ")));
  }
}

}  // namespace

void CheckRanges(const json& config, Role role, FieldErrors& errors) {
  Checker check(config, role, errors);
  CheckEssentials(check);
  CheckPorts(check);
  CheckPlainRanges(check);
  CheckBatches(check);
  CheckExperts(check);
  CheckPlugins(check);
}

void CheckFitsLayout(const json& config, const Layout& layout, Role role, FieldErrors& errors) {
  if (layout.pods > kMaxServers || layout.WorldSize() > kMaxRanks) {
    errors.push_back(
        {fmt::format("spec.{}.podsPerReplica", RoleName(role)),
         fmt::format("{} pods x {} ranks = {}, and MindIE's rank table holds {} pods and {} ranks; "
                     "set it to {} or less",
                     layout.pods, layout.ranks_per_pod, layout.WorldSize(), kMaxServers, kMaxRanks,
                     std::min(kMaxServers, kMaxRanks / layout.ranks_per_pod))});
  }
  Checker check(config, role, errors);
  const Place head = DeepSeek("parallel_options/lm_head_local_tp");
  for (const Place& place : {head, DeepSeek("parallel_options/o_proj_local_tp")}) {
    const int size = check.Integer(place, {-1, kMaxRanks}).value_or(1);
    if (place == head && size > 1 && layout.parallelism.tp > 1) {
      check.Fail(place, fmt::format("{} needs tp 1, not tp {}; set it to 1, or tp to 1", size,
                                    layout.parallelism.tp));
    } else if (size > layout.ranks_per_pod) {
      check.Fail(place, fmt::format("{0} is more than a pod's {1} ranks; set it to {1}", size,
                                    layout.ranks_per_pod));
    }
  }
  CheckDenseGroup(check, layout);
}

}  // namespace tandem::api::mindie
