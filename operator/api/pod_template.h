#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "operator/api/fields.h"

namespace tandem::api {

// The containers that Tandem gives a role's pods.
struct OwnContainers {
  std::string_view main;
  std::vector<std::string_view> init;
};

// Checks what Tandem's merge and its own operation depend on, and returns the template without
// nulls. The rest of a pod's spec is for the API server to judge.
nlohmann::json ReadPodTemplate(Fields fields, const OwnContainers& own);

}  // namespace tandem::api
