#include <dlfcn.h>
#include <ggml-backend.h>
#include <gmock/gmock.h>

#include <array>

#include "agent/exchange/testing/group.h"
#include "agent/worker/llama/llama_backend.h"
#include "agent/worker/llama/testing/tiny_model.h"

namespace {

ggml_status compute_status = GGML_STATUS_SUCCESS;

}  // namespace

// Takes the place of ggml's, so that the real libllama meets a backend that fails.
extern "C" ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched,
                                                              ggml_cgraph* graph) {
  static const auto real = reinterpret_cast<decltype(&ggml_backend_sched_graph_compute_async)>(
      dlsym(RTLD_NEXT, "ggml_backend_sched_graph_compute_async"));
  return compute_status == GGML_STATUS_SUCCESS ? real(sched, graph) : compute_status;
}

namespace tandem::worker {
namespace {

// The device faults that one Forward reports when computing ends with `status`.
std::vector<std::string> FaultsAfter(ggml_status status) {
  const TinyModel model(0);
  v1::LoadModel settings;
  settings.set_path(model.path());
  settings.set_slots(1);
  settings.set_max_seq_len(256);
  settings.set_max_batch_tokens(64);
  settings.set_deterministic(true);
  settings.set_tp(1);
  settings.set_ep(1);
  exchange::Group group(1);
  std::vector<std::string> faults;
  const RankContext rank{
      .exchange = group[0],
      .report = [](float /*fraction*/) {},
      .report_device_fault = [&](std::string_view message) { faults.emplace_back(message); }};
  const std::unique_ptr<Backend> backend = LoadLlamaBackend(settings, rank).value();

  compute_status = status;
  EXPECT_FALSE(backend->Forward(std::array{BatchToken{.wants_logits = true}}).ok());
  compute_status = GGML_STATUS_SUCCESS;
  return faults;
}

TEST(LlamaDeviceFault, IsReportedWhenComputingFails) {
  EXPECT_THAT(FaultsAfter(GGML_STATUS_FAILED),
              testing::ElementsAre(testing::StartsWith("llama.cpp failed to compute: ")));
}

TEST(LlamaDeviceFault, IsNotReportedForALackOfMemory) {
  EXPECT_THAT(FaultsAfter(GGML_STATUS_ALLOC_FAILED), testing::IsEmpty());
}

}  // namespace
}  // namespace tandem::worker
