#include "agent/worker/llama/llama_kv.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {

Status LlamaKv::DivideByHead(split::KvFormat format) {
  const uint32_t slots = llama_n_seq_max(context_);
  const uint32_t slot = slots - 1;
  TANDEM_RETURN_IF_ERROR(GetState(slot));
  std::array<uint32_t, 3> start{};
  std::memcpy(start.data(), state_.data(), std::min(state_.size(), sizeof(start)));
  const auto [magic, sequence, streams] = start;
  if (sequence != slot || (streams != 1 && streams != slots) ||
      state_.size() != sizeof(start) + streams * sizeof(uint32_t)) {
    return Error{Code::kInternal, "the state of an empty slot has an unknown header"};
  }
  format.magic = magic;
  format.streams = streams;
  const Status tried = TryRoundTrip(format, slot);
  Clear(slot);
  TANDEM_RETURN_IF_ERROR(tried);
  format_ = format;
  return {};
}

Result<std::string> LlamaKv::Export(uint32_t slot) {
  TANDEM_RETURN_IF_ERROR(GetState(slot));
  if (!format_) {
    return std::exchange(state_, {});
  }
  return split::StateToParts(*format_, slot, state_);
}

Status LlamaKv::Import(uint32_t slot, std::string_view kv, uint32_t tokens) {
  if (!format_) {
    return SetState(slot, kv, tokens);
  }
  TANDEM_RETURN_IF_ERROR(split::PartsToState(*format_, slot, kv, tokens, state_));
  return SetState(slot, state_, tokens);
}

Status LlamaKv::Cut(uint32_t slot, uint32_t tokens) {
  if (!llama_memory_seq_rm(llama_get_memory(context_), slot, tokens, -1)) {
    return Error{Code::kInternal, "cannot cut the KV: " + TakeLlamaError()};
  }
  return {};
}

void LlamaKv::Clear(uint32_t slot) {
  llama_memory_seq_rm(llama_get_memory(context_), slot, -1, -1);
}

// llama.cpp zeroes only the whole cache, so what is in use is taken out meanwhile.
Status LlamaKv::Scrub() {
  struct Kept {
    uint32_t slot;
    uint32_t tokens;
    std::string state;
  };
  llama_memory_t memory = llama_get_memory(context_);
  std::vector<Kept> kept;
  for (uint32_t slot = 0; slot < llama_n_seq_max(context_); ++slot) {
    if (const uint32_t tokens = llama_memory_seq_pos_max(memory, slot) + 1; tokens > 0) {
      TANDEM_RETURN_IF_ERROR(GetState(slot));
      kept.push_back({slot, tokens, std::exchange(state_, {})});
    }
  }
  llama_memory_clear(memory, /*data=*/true);
  for (const Kept& one : kept) {
    TANDEM_RETURN_IF_ERROR(SetState(one.slot, one.state, one.tokens));
  }
  return {};
}

Status LlamaKv::GetState(uint32_t slot) {
  state_.resize(llama_state_seq_get_size(context_, slot));
  auto* bytes = reinterpret_cast<uint8_t*>(state_.data());
  if (state_.empty() ||
      llama_state_seq_get_data(context_, bytes, state_.size(), slot) != state_.size()) {
    return Error{Code::kInternal, "cannot export the KV: " + TakeLlamaError()};
  }
  return {};
}

Status LlamaKv::SetState(uint32_t slot, std::string_view state, uint32_t tokens) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(state.data());
  if (llama_state_seq_set_data(context_, bytes, state.size(), slot) != state.size()) {
    return Error{Code::kDataLoss, "cannot import the KV: " + TakeLlamaError()};
  }
  const int64_t covered = llama_memory_seq_pos_max(llama_get_memory(context_), slot) + 1;
  if (covered != tokens) {
    return Error{Code::kDataLoss,
                 fmt::format("the KV covers {} tokens instead of {}", covered, tokens)};
  }
  return {};
}

Status LlamaKv::TryRoundTrip(const split::KvFormat& format, uint32_t slot) {
  constexpr uint32_t kTokens = 3;
  std::string given;
  TANDEM_RETURN_IF_ERROR(
      split::PartsToState(format, slot, split::SampleParts(format, kTokens), kTokens, given));
  TANDEM_RETURN_IF_ERROR(SetState(slot, given, kTokens));
  TANDEM_RETURN_IF_ERROR(GetState(slot));
  if (state_ != given) {
    return Error{Code::kInternal, "a sample state came back changed"};
  }
  return {};
}

}  // namespace tandem::worker
