#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/tls/secret_files.h"
#include "common/tls/secret_report.h"
#include "proto/config.pb.h"

namespace tandem::agent::mindie {

// A server refuses the links of a mounted Secret, so it gets copies, which it reads only at its
// start. Any thread may use this.
class SecretCopies {
 public:
  // The config and the registry must outlive this.
  SecretCopies(const v1::MindieConfig& config, std::string install_folder, std::string pod_ip,
               prometheus::Registry& registry);

  // Copies each Secret as it is now, or as it last was if it has become unusable. Where one has
  // the authority's key, the copy's certificate names this pod's address, which peers check.
  Status Refresh();

  // Whether a Secret has a usable version that is newer than its copy. It looks every few seconds.
  [[nodiscard]] bool AreStale();

 private:
  struct Secret {
    const v1::SecretFolder& folder;
    tls::SecretReport report;
    // What was copied. Nothing before the first Refresh.
    std::optional<tls::SecretFiles> original;
  };

  Status Refresh(Secret& secret) const;
  Status Write(const v1::SecretFolder& folder, tls::SecretFiles files) const;

  const std::string install_folder_;
  const std::string pod_ip_;

  std::mutex mutex_;
  std::vector<Secret> secrets_;
  TimePoint next_look_;
  bool are_stale_ = false;
};

}  // namespace tandem::agent::mindie
