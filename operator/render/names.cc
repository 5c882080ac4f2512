#include "operator/render/names.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdint>

namespace tandem::render {
namespace {

constexpr int kHashBase = 16;

// Takes a number, and the dash after it if there is one, off the front of `text`.
std::optional<uint32_t> TakeNumber(std::string_view& text, int base = 10) {
  uint32_t number = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number, base);
  text.remove_prefix(read.ptr - text.data());
  if (text.starts_with('-')) {
    text.remove_prefix(1);
  }
  return read.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::string Prefix(std::string_view deployment, api::Role role) {
  return fmt::format("{}-{}-", deployment, api::RoleName(role));
}

std::string HashText(uint32_t hash) {
  return fmt::format("{:08x}", hash);
}

}  // namespace

std::string LifeName(std::string_view deployment, const Life& life) {
  std::string_view text = life.template_hash;
  const uint32_t hash = TakeNumber(text, kHashBase).value_or(0);
  return fmt::format("{}{}-{}", Prefix(deployment, life.role), HashText(hash + life.number),
                     life.index);
}

std::string InstanceName(std::string_view deployment, Life life) {
  life.number = 0;
  return LifeName(deployment, life);
}

std::optional<ParsedName> ParseName(std::string_view deployment, std::string_view name,
                                    int number) {
  for (const api::Role role : api::kRoles) {
    const std::string prefix = Prefix(deployment, role);
    if (!name.starts_with(prefix)) {
      continue;
    }
    std::string_view rest = name.substr(prefix.size());
    const auto hash = TakeNumber(rest, kHashBase);
    const auto index = TakeNumber(rest);
    const auto member = rest.empty() ? 0 : TakeNumber(rest);
    if (!hash || !index || !member || !rest.empty() || *index >= api::kMaxPodsInRole ||
        *member >= api::kMaxPodsInRole) {
      return std::nullopt;
    }
    return ParsedName{{role, HashText(*hash - number), static_cast<int>(*index), number},
                      static_cast<int>(*member)};
  }
  return std::nullopt;
}

}  // namespace tandem::render
