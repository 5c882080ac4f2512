#include "operator/api/engine.h"

#include <algorithm>
#include <array>
#include <vector>

#include "operator/api/mindie_config.h"
#include "operator/api/mindie_layout.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/native_config.h"
#include "operator/api/native_layout.h"
#include "operator/api/vllm_config.h"
#include "operator/api/vllm_flags.h"
#include "operator/api/vllm_layout.h"
#include "operator/api/volumes.h"

namespace tandem::api {
namespace {

std::string FixedFolder(const Model& /*model*/) {
  return kModelFolder;
}

constexpr std::array kEngines = {
    EngineRules{.engine = Engine::kNative,
                .name = "native",
                .has_own_ranks = true,
                .reads_certificates = false,
                .runs_locally = true,
                .volume_folder = FixedFolder,
                .check_data = CheckNativeData,
                .check_config = CheckNativeConfig,
                .complete_layout = CompleteNativeLayout,
                .resolve = ResolveNative},
    EngineRules{.engine = Engine::kMindie,
                .name = "mindie",
                .has_own_ranks = false,
                .reads_certificates = true,
                .runs_locally = false,
                .volume_folder = mindie::VolumeFolder,
                .check_data = mindie::CheckData,
                .check_config = mindie::CheckSections,
                .complete_layout = mindie::CompleteLayout,
                .resolve = mindie::Resolve},
    EngineRules{.engine = Engine::kVllm,
                .name = "vllm",
                .has_own_ranks = false,
                .reads_certificates = false,
                .runs_locally = false,
                .volume_folder = FixedFolder,
                .check_data = vllm::CheckData,
                .check_config = vllm::AcceptFlagNames,
                .complete_layout = vllm::CompleteLayout,
                .resolve = vllm::Resolve},
};

}  // namespace

std::span<const EngineRules> AllEngines() {
  return kEngines;
}

const EngineRules& RulesOf(Engine engine) {
  return *std::ranges::find(kEngines, engine, &EngineRules::engine);
}

std::optional<Engine> ReadEngine(Fields& fields) {
  std::vector<std::string_view> names(kEngines.size());
  std::ranges::transform(kEngines, names.begin(), &EngineRules::name);
  const auto name = fields.Choice("engine", names);
  if (!name) {
    return std::nullopt;
  }
  return std::ranges::find(kEngines, *name, &EngineRules::name)->engine;
}

}  // namespace tandem::api
