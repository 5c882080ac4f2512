#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "operator/api/types.h"

// The names of an instance's lives. A replacement must not wait for a name that a pod on a dead
// node still holds, and a DNS label has no room for one more part. So the life is added to the
// template hash: the second life of chat-decode-5f0c1e2a-0 is chat-decode-5f0c1e2b-0.
namespace tandem::render {

// Far more than can be reached, and safe to add to.
inline constexpr int kMaxLives = 1'000'000'000;

struct Life {
  api::Role role = api::Role::kPrefill;
  std::string template_hash;
  int index = 0;
  int number = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  std::strong_ordering operator<=>(const Life&) const = default;
};

// NAME-ROLE-HASH-INDEX.
std::string LifeName(std::string_view deployment, const Life& life);

// The name that outlasts an instance's lives: that of its first.
std::string InstanceName(std::string_view deployment, Life life);

struct ParsedName {
  Life life;
  int member = 0;
};

// Reads the name of a pod or a PodGroup of `deployment`, given the number of its life.
std::optional<ParsedName> ParseName(std::string_view deployment, std::string_view name, int number);

}  // namespace tandem::render
