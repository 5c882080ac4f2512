#include "agent/engine/native/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace tandem::agent {
namespace {

size_t CommonLength(std::span<const int32_t> one, std::span<const int32_t> other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

}  // namespace

std::optional<PrefixCache::Match> PrefixCache::Find(const std::string& weights,
                                                    std::span<const int32_t> tokens) const {
  if (tokens.size() <= kMinTokens) {
    return std::nullopt;
  }
  Match best;
  for (const Entry& entry : entries_) {
    const bool fits = !limits_.fits_within_prompt || entry.tokens.size() <= tokens.size();
    if (!fits || entry.weights != weights) {
      continue;
    }
    const size_t common = CommonLength(entry.tokens, tokens.first(tokens.size() - 1));
    if (common > best.common) {
      best = {entry.sequence, static_cast<uint32_t>(entry.tokens.size()),
              static_cast<uint32_t>(common)};
    }
  }
  return best.common >= kMinTokens ? std::optional(best) : std::nullopt;
}

void PrefixCache::Touch(SequenceId sequence) {
  if (const auto entry = std::ranges::find(entries_, sequence, &Entry::sequence);
      entry != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, entry);
  }
}

bool PrefixCache::Offer(SequenceId sequence, std::string weights, std::vector<int32_t> tokens) {
  if (tokens.size() < kMinTokens || tokens.size() > limits_.tokens) {
    return false;
  }
  // No entry is the start of another: a conversation's turn replaces the one before.
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const size_t common = entry->weights == weights ? CommonLength(entry->tokens, tokens) : 0;
    if (common == tokens.size()) {
      Touch(entry->sequence);
      return false;
    }
    entry = common == entry->tokens.size() ? Erase(entry) : std::next(entry);
  }
  tokens_ += tokens.size();
  entries_.push_front({sequence, std::move(weights), std::move(tokens)});
  while (tokens_ > limits_.tokens || entries_.size() > kMaxEntries) {
    Erase(std::prev(entries_.end()));
  }
  return true;
}

void PrefixCache::Forget(SequenceId sequence) {
  if (const auto entry = std::ranges::find(entries_, sequence, &Entry::sequence);
      entry != entries_.end()) {
    Erase(entry);
  }
}

std::vector<SequenceId> PrefixCache::TakeForgotten() {
  return std::exchange(forgotten_, {});
}

PrefixCache::Entries::iterator PrefixCache::Erase(Entries::iterator entry) {
  tokens_ -= entry->tokens.size();
  forgotten_.push_back(entry->sequence);
  return entries_.erase(entry);
}

}  // namespace tandem::agent
