#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// Kubernetes' rules for names, and help for those who mistype one.
namespace tandem::api {

// Of a PDDeployment. Leaves room in a 63-character pod name for the role, hash and index.
inline constexpr std::size_t kMaxNameLength = 40;

bool IsDnsLabel(std::string_view text);
bool IsDnsSubdomain(std::string_view text);
// The key of a label or an annotation.
bool IsQualifiedName(std::string_view text);
bool IsLabelValue(std::string_view text);
bool IsVariableName(std::string_view text);
// org/name, or a bare name.
bool IsHubRepository(std::string_view text);

// The candidate that `word` is probably a misspelling of.
std::optional<std::string_view> Closest(std::string_view word,
                                        std::span<const std::string_view> candidates);

// `did you mean "x"?`, or else `use one of: x, y`.
std::string Suggest(std::string_view word, std::span<const std::string_view> candidates);

// A user's text for a one-line message: quoted, escaped and cut short.
std::string Quote(std::string_view text);

}  // namespace tandem::api
