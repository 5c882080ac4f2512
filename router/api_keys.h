#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "common/tls/secret_files.h"

namespace tandem::router {

// The bearer keys that open the router. Only their digests are kept.
class ApiKeys {
 public:
  static constexpr size_t kMaxKeys = 10000;
  static constexpr size_t kMaxKeyBytes = 4096;

  // Each file has keys, one to a line. Blank lines, and those that start with '#', are passed over.
  // Errors name a file and a line, and never what is on it.
  static Result<ApiKeys> Read(const tls::SecretFiles& files);

  // Takes an Authorization header. Its time does not depend on which key matches, or on how nearly.
  [[nodiscard]] bool Admits(std::string_view authorization) const;

 private:
  std::vector<std::string> digests_;
};

}  // namespace tandem::router
