#include "router/api_keys.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "common/hash.h"

namespace tandem::router {
namespace {

constexpr std::string_view kScheme = "Bearer ";
constexpr std::string_view kBlanks = " \t";

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Clients cannot send others in a header, or would send them in differing encodings.
bool IsKey(std::string_view text) {
  const auto is_visible = [](unsigned char letter) { return std::isgraph(letter) != 0; };
  return text.size() <= ApiKeys::kMaxKeyBytes && std::ranges::all_of(text, is_visible);
}

}  // namespace

Result<ApiKeys> ApiKeys::Read(const tls::SecretFiles& files) {
  ApiKeys keys;
  for (const auto& file : files) {
    TANDEM_ASSIGN_OR_RETURN(const std::string text, tls::TextOfFile(files, file.first));
    std::istringstream lines(text);
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
      const std::string_view key = Trimmed(line);
      if (key.empty() || key.starts_with('#')) {
        continue;
      }
      if (!IsKey(key)) {
        return Error{Code::kInvalidArgument,
                     fmt::format("{}, line {}: a key is at most {} ASCII characters, without "
                                 "spaces; put each on a line of its own",
                                 file.first, number, kMaxKeyBytes)};
      }
      keys.digests_.push_back(Sha256Hex(key));
    }
  }
  if (keys.digests_.empty() || keys.digests_.size() > kMaxKeys) {
    return Error{Code::kInvalidArgument, fmt::format("it has {} keys, and needs from 1 to {}",
                                                     keys.digests_.size(), kMaxKeys)};
  }
  return keys;
}

bool ApiKeys::Admits(std::string_view authorization) const {
  if (authorization.size() < kScheme.size() ||
      strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0) {
    return false;
  }
  const std::string offered = Sha256Hex(Trimmed(authorization.substr(kScheme.size())));
  int matches = 0;
  for (const std::string& digest : digests_) {
    matches += static_cast<int>(CRYPTO_memcmp(digest.data(), offered.data(), offered.size()) == 0);
  }
  return matches > 0;
}

}  // namespace tandem::router
