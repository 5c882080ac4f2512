#pragma once

#include <llama.h>

#include <memory>
#include <mutex>
#include <span>

#include "agent/worker/backend.h"
#include "agent/worker/llama/llama_model.h"
#include "agent/worker/llama/reducer.h"

namespace tandem::worker {

// The adapters of one model and its context.
class LlamaAdapters {
 public:
  // All must outlive this, and this the adapters. The reducer is null at tp 1.
  LlamaAdapters(const LlamaModel& model, llama_context& context, Reducer* reducer)
      : model_(model), context_(context), reducer_(reducer) {}

  // As in Backend.
  Result<std::unique_ptr<Adapter>> Load(const std::string& path);
  void Apply(std::span<const ScaledAdapter> adapters);

  // The model keeps a list of its adapters, which llama_decode reads. Hold this during that call.
  [[nodiscard]] std::unique_lock<std::mutex> Lock();

 private:
  class Loaded;

  const LlamaModel& model_;
  llama_context& context_;
  Reducer* reducer_;
  // Whoever waits for `model_mutex_` holds this. Steps follow each other without a pause, and would
  // otherwise always get it first.
  std::mutex turnstile_;
  std::mutex model_mutex_;
};

}  // namespace tandem::worker
