#include "router/instances/prefix_memory.h"

#include <algorithm>
#include <string>
#include <utility>

namespace tandem::router {
namespace {

// About 64 tokens. Later steps are an eighth of the length so far, so 8 MiB give under 100 keys.
constexpr size_t kFirstStepBytes = 256;
constexpr size_t kStepDivisor = 8;
constexpr size_t kUsefulShareDivisor = 4;
constexpr uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;

std::vector<std::string_view> PartsOf(const v1::Prompt& prompt) {
  const auto& ids = prompt.tokens().ids();
  std::vector<std::string_view> parts = {prompt.text()};
  for (const v1::ChatMessage& message : prompt.chat().messages()) {
    parts.insert(parts.end(), {message.role(), message.name(), message.content()});
  }
  if (!ids.empty()) {
    parts.emplace_back(reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t));
  }
  return parts;
}

uint64_t SaltOf(const Instance& prefill) {
  return std::hash<std::string>()(prefill.state.revision());
}

}  // namespace

PrefixKeys PrefixKeys::Of(std::string_view model, const v1::Prompt& prompt) {
  const std::vector<std::string_view> parts = PartsOf(prompt);
  size_t length = 0;
  for (const std::string_view part : parts) {
    length += part.size();
  }
  const std::hash<std::string_view> hash_of;
  PrefixKeys keys;
  uint64_t hash = hash_of(model);
  size_t covered = 0;
  size_t step_end = kFirstStepBytes;
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const std::string_view piece = rest.substr(0, step_end - covered);
      rest.remove_prefix(piece.size());
      hash = hash * kHashMultiplier + hash_of(piece);
      covered += piece.size();
      if (covered == step_end) {
        keys.hashes.push_back(hash);
        keys.first_useful += covered < length / kUsefulShareDivisor ? 1 : 0;
        step_end += std::max(kFirstStepBytes, covered / kStepDivisor);
      }
    }
  }
  return keys;
}

void PrefixMemory::Note(const PrefixKeys& keys, const std::shared_ptr<Instance>& prefill) {
  if (recent_.size() + keys.hashes.size() > kMaxKeys / 2) {
    older_ = std::exchange(recent_, {});
  }
  const uint64_t salt = SaltOf(*prefill);
  for (const uint64_t hash : keys.hashes) {
    recent_[hash ^ salt] = prefill;
  }
}

std::shared_ptr<Instance> PrefixMemory::HolderOf(const PrefixKeys& keys,
                                                 const Candidates& candidates) const {
  const uint64_t salt = SaltOf(*candidates.front());
  for (size_t count = keys.hashes.size(); count > keys.first_useful; --count) {
    for (const Holders* holders : {&recent_, &older_}) {
      const auto found = holders->find(keys.hashes[count - 1] ^ salt);
      std::shared_ptr<Instance> holder = found == holders->end() ? nullptr : found->second.lock();
      if (holder && std::ranges::find(candidates, holder) != candidates.end()) {
        return holder;
      }
    }
  }
  return nullptr;
}

}  // namespace tandem::router
