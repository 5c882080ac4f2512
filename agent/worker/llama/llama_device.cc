#include "agent/worker/llama/llama_device.h"

#include <fmt/format.h>
#include <llama.h>

#include <cstdlib>
#include <mutex>
#include <vector>

#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {
namespace {

void LoadBackends(const v1::LoadModel& settings) {
  CaptureLlamaLog();
  if (!settings.needs_device()) {
    // Merely listing Vulkan's devices loads every driver on the machine into this process.
    // The rank's other threads never read the environment.
    setenv("GGML_DISABLE_VULKAN", "1", 1);
  }
  // Finds the backends of a build that ships them as plugins.
  if (ggml_backend_reg_count() == 0) {
    ggml_backend_load_all();
  }
  // BLAS takes over from 32 tokens a pass and rounds differently, so with it a sequence's logits
  // depend on what else is in the batch.
  if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS");
      blas != nullptr && settings.deterministic()) {
    ggml_backend_unload(blas);
  }
  llama_backend_init();
}

Result<ggml_backend_dev_t> FindAccelerator() {
  std::vector<ggml_backend_dev_t> found;
  std::vector<std::string> descriptions;
  for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
    ggml_backend_dev_t device = ggml_backend_dev_get(index);
    // ggml calls an NPU a GPU too. Its "accelerators" are libraries such as BLAS.
    const auto type = ggml_backend_dev_type(device);
    if (type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU) {
      found.push_back(device);
      descriptions.push_back(DescribeDevice(device));
    }
  }
  if (found.size() == 1) {
    return found.front();
  }
  if (found.size() > 1) {
    // Taking the first would put all of a pod's ranks on one device.
    return Error{Code::kUnavailable,
                 fmt::format("the rank found {} devices instead of one ({}); the scene's "
                             "visibility variable must be the one that their backend reads",
                             found.size(), fmt::join(descriptions, ", "))};
  }
  std::vector<std::string_view> backends;
  backends.reserve(ggml_backend_reg_count());
  for (size_t index = 0; index < ggml_backend_reg_count(); ++index) {
    backends.emplace_back(ggml_backend_reg_name(ggml_backend_reg_get(index)));
  }
  return Error{Code::kUnavailable,
               fmt::format("the rank found no device, though its scene promises one; the linked "
                           "llama.cpp has these backends: {}",
                           fmt::join(backends, ", "))};
}

}  // namespace

Result<ggml_backend_dev_t> StartLlama(const v1::LoadModel& settings) {
  static std::once_flag started;
  std::call_once(started, LoadBackends, settings);
  if (!settings.needs_device()) {
    return ggml_backend_dev_t{};
  }
  return FindAccelerator();
}

std::string DescribeDevice(ggml_backend_dev_t device) {
  if (device == nullptr) {
    return "CPU";
  }
  return fmt::format("{}: {}", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
}

}  // namespace tandem::worker
