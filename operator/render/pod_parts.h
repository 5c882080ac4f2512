#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "operator/api/types.h"
#include "operator/render/render.h"

// What the pods of all roles have in common.
namespace tandem::render {

inline constexpr int kUserId = 65532;
inline constexpr std::string_view kTerminationLogFlag = "--termination-log=/dev/termination-log";

// `text` in a form that survives the kubelet's expansion of $(NAME) in arguments and variables.
std::string Literal(std::string_view text);

// A pod's spec without containers. It meets the restricted Pod Security level.
nlohmann::json BasePodSpec(const api::Spec& spec);

// A container of Tandem's image. Every word of `command` is taken literally.
nlohmann::json Container(std::string_view name, const Options& options,
                         const std::vector<std::string>& command);

// Gives a long-running container its ports and probes.
void AddPortsAndProbes(nlohmann::json& container, std::string_view port_name, int port);

// The variables that the container already has win.
void AddEnv(nlohmann::json& container, const std::vector<api::EnvVar>& env);

enum class Access { kRead, kWrite };

void Mount(nlohmann::json& container, std::string_view volume, std::string_view path,
           Access access);

// `source` is the volume's one field, such as "emptyDir".
void AddVolume(nlohmann::json& pod_spec, std::string_view name, std::string_view source,
               const nlohmann::json& settings);

}  // namespace tandem::render
