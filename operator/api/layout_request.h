#pragma once

#include <optional>

#include "operator/api/fields.h"

namespace tandem::api {

inline constexpr Range kPodsPerReplicaRange = {1, 64};
inline constexpr Range kRanksPerPodRange = {1, 64};
inline constexpr Range kDegreeRange = {1, 512};

// `parallelism` as it was written.
struct Degrees {
  // Absent for `auto`: as many as the instance's pods hold.
  std::optional<int> dp = 1;
  int tp = 1;
  int cp = 1;
  int sp = 1;
  int pp = 1;
  // One that is absent follows from the other and the world size.
  std::optional<int> ep;
  std::optional<int> moe_tp;
  // Whether `ep` was written, as a number or as `auto`.
  bool spreads_experts = false;
};

// What a role says of its shape, in a scene or in a spec.
struct LayoutRequest {
  std::optional<int> pods;
  std::optional<int> ranks_per_pod;
  std::optional<Degrees> degrees;
};

// Only a scene may write `auto`.
enum class Author { kScene, kUser };

LayoutRequest ReadLayoutRequest(Fields& role, Author author);

}  // namespace tandem::api
