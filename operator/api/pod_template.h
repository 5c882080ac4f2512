#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/fields.h"

namespace tandem::api {

// The agent cannot start without these as Tandem sets them, so a template may not replace them.
inline constexpr const char* kPodNameVariable = "TANDEM_POD_NAME";
inline constexpr const char* kPodIpVariable = "TANDEM_POD_IP";
inline constexpr const char* kHostIpVariable = "TANDEM_HOST_IP";

// The operator keeps it up to date on running pods.
inline constexpr const char* kChipFaultsAnnotation = "serving.tandem.dev/chip-faults";
// On the leaders of the native engine. The operator writes the first, and `tandem` the second.
inline constexpr const char* kAdaptersAnnotation = "serving.tandem.dev/adapters";
inline constexpr const char* kCommandAnnotation = "serving.tandem.dev/command";

// The containers that Tandem gives a role's pods.
struct OwnContainers {
  std::string_view main;
  std::vector<std::string_view> init;
};

// Those of prefill and decode.
OwnContainers EngineContainers();

// Checks what Tandem's merge and its own operation depend on, and returns the template without
// nulls. The rest of a pod's spec is for the API server to judge.
nlohmann::json ReadPodTemplate(Fields fields, const OwnContainers& own);

// Reports a template, found at `path`, that would give the engine more or fewer devices than ranks.
void CheckDeviceRequest(const nlohmann::json& pod_template, const std::string& path,
                        const std::string& resource, int ranks_per_pod, FieldErrors& errors);

}  // namespace tandem::api
