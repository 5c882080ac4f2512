#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "common/tls/pem.h"
#include "common/tls/secret_files.h"
#include "common/tls/secret_report.h"

namespace tandem::tls {

// Follows a mounted Secret. A version that cannot be used is reported, and the last good one stays.
class SecretWatch {
 public:
  // Puts a version to use, wholly or not at all, and gives its expiry if it has one.
  using Adopt = std::function<Result<std::optional<Date>>(const SecretFiles&)>;

  struct Options {
    // For the log, and the metrics' `secret` label.
    std::string name;
    std::string folder;
    Adopt adopt;
  };

  // Fails unless the present version can be used. Later ones are adopted on a thread of its own.
  // The registry must outlive the watch.
  static Result<std::unique_ptr<SecretWatch>> Start(Options options,
                                                    prometheus::Registry& registry);

 private:
  SecretWatch(Options options, prometheus::Registry& registry);

  Status Look();
  void Follow(const std::stop_token& stop);

  const Options options_;
  SecretReport report_;
  std::optional<SecretFiles> in_use_;
  std::jthread thread_;
};

}  // namespace tandem::tls
