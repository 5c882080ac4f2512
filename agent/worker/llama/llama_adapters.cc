#include "agent/worker/llama/llama_adapters.h"

#include <fmt/core.h>

#include "agent/worker/llama/adapter_file.h"
#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {

class LlamaAdapters::Loaded final : public Adapter {
 public:
  Loaded(LlamaAdapters& owner, llama_adapter_lora* lora, StagedAdapter staged)
      : owner_(owner),
        lora_(lora),
        fingerprint_(std::move(staged.fingerprint)),
        targets_(std::move(staged.targets)) {}
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() override {
    if (lora_ != nullptr) {
      const auto lock = owner_.Lock();
      llama_adapter_lora_free(lora_);
    }
  }

  [[nodiscard]] std::string fingerprint() const override { return fingerprint_; }
  // Null if it changes nothing that this rank holds.
  [[nodiscard]] llama_adapter_lora* lora() const { return lora_; }
  [[nodiscard]] const auto& targets() const { return targets_; }

 private:
  LlamaAdapters& owner_;
  llama_adapter_lora* lora_;
  std::string fingerprint_;
  std::set<std::string, std::less<>> targets_;
};

Result<std::unique_ptr<Adapter>> LlamaAdapters::Load(const std::string& path) {
  TANDEM_ASSIGN_OR_RETURN(StagedAdapter staged, StageAdapter(path, model_));
  llama_adapter_lora* lora = nullptr;
  if (!staged.targets.empty()) {
    const std::string copy = fmt::format("/proc/self/fd/{}", staged.file.get());
    const auto lock = Lock();
    lora = llama_adapter_lora_init(model_.weights.get(), copy.c_str());
    if (lora == nullptr) {
      return Error{Code::kInvalidArgument, TakeLlamaError()};
    }
  }
  return {std::make_unique<Loaded>(*this, lora, std::move(staged))};
}

void LlamaAdapters::Apply(std::span<const ScaledAdapter> adapters) {
  std::vector<llama_adapter_lora*> loras;
  std::vector<float> scales;
  AdapterCounts counts;
  for (const ScaledAdapter& scaled : adapters) {
    const auto& loaded = static_cast<const Loaded&>(*scaled.adapter);
    if (loaded.lora() == nullptr) {
      continue;
    }
    loras.push_back(loaded.lora());
    scales.push_back(scaled.scale);
    for (const std::string& target : loaded.targets()) {
      ++counts[target];
    }
  }
  llama_set_adapters_lora(&context_, loras.data(), loras.size(), scales.data());
  if (reducer_ != nullptr) {
    reducer_->ExpectAdapters(std::move(counts));
  }
}

std::unique_lock<std::mutex> LlamaAdapters::Lock() {
  const std::lock_guard turn(turnstile_);
  return std::unique_lock(model_mutex_);
}

}  // namespace tandem::worker
