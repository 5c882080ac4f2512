#include "agent/engine/mindie/secret_copies.h"

#include <fmt/core.h>

#include <filesystem>
#include <span>

#include "agent/engine/mindie/installation.h"
#include "common/tls/identity.h"
#include "common/tls/issuer.h"

namespace tandem::agent::mindie {
namespace {

namespace fs = std::filesystem;

constexpr auto kLookInterval = std::chrono::seconds(2);

constexpr int kMinKeyBits = 3072;

// Gives the certificate's expiry. The key stores' Secret has none.
Result<std::optional<tls::Date>> Check(const Result<tls::SecretFiles>& files) {
  TANDEM_RETURN_IF_ERROR(files);
  if (!files->contains(tls::kCertificateFile)) {
    return std::optional<tls::Date>();
  }
  // The agent shows each port that port's own certificate.
  TANDEM_ASSIGN_OR_RETURN(const auto identity, tls::Identity::ReadForPeers(*files, tls::Today()));
  TANDEM_ASSIGN_OR_RETURN(const tls::Key key, tls::ParseKey(identity.key));
  if (EVP_PKEY_get_bits(key.get()) < kMinKeyBits) {
    return Error{Code::kInvalidArgument,
                 fmt::format("MindIE takes only RSA keys of {} bits or more, and tls.key has {}",
                             kMinKeyBits, EVP_PKEY_get_bits(key.get()))};
  }
  return std::optional(identity.expiry);
}

// As clean PEM, however they were saved.
Status PrepareForServer(const std::string& pod_ip, tls::SecretFiles& files) {
  TANDEM_ASSIGN_OR_RETURN(tls::Identity identity, tls::Identity::ReadForPeers(files, tls::Today()));
  // A server sends only its own certificate, so its peers must know those between it and the root.
  TANDEM_ASSIGN_OR_RETURN(const auto chain, tls::ParseCertificates(identity.chain));
  for (const tls::Certificate& between : std::span(chain).subspan(1)) {
    identity.authorities += tls::ToPem(*between);
  }
  if (files.contains(tls::kAuthorityKeyFile)) {
    TANDEM_ASSIGN_OR_RETURN(identity.chain, tls::ReissueForAddress(files, pod_ip));
    files.erase(tls::kAuthorityKeyFile);
  }
  files[tls::kAuthoritiesFile] = identity.authorities;
  files[tls::kCertificateFile] = identity.chain;
  files[tls::kKeyFile] = identity.key;
  return {};
}

}  // namespace

SecretCopies::SecretCopies(const v1::MindieConfig& config, std::string install_folder,
                           std::string pod_ip, prometheus::Registry& registry)
    : install_folder_(std::move(install_folder)), pod_ip_(std::move(pod_ip)) {
  for (const v1::SecretFolder& folder : config.secret_folders()) {
    const std::string name = "mindie-" + fs::path(folder.source()).filename().string();
    secrets_.push_back({folder, {name, registry}});
  }
}

Status SecretCopies::Refresh() {
  const std::lock_guard lock(mutex_);
  for (Secret& secret : secrets_) {
    if (const Status refreshed = Refresh(secret); !refreshed.ok()) {
      return refreshed.error().Within("the Secret in " + secret.folder.source());
    }
  }
  are_stale_ = false;
  return {};
}

Status SecretCopies::Refresh(Secret& secret) const {
  const Result<tls::SecretFiles> files = tls::ReadSecretFolder(secret.folder.source());
  const auto expiry = Check(files);
  if (!expiry.ok()) {
    return secret.original ? Write(secret.folder, *secret.original) : expiry.error();
  }
  TANDEM_RETURN_IF_ERROR(Write(secret.folder, *files));
  secret.original = *files;
  secret.report.NoteUse(*expiry);
  return {};
}

Status SecretCopies::Write(const v1::SecretFolder& folder, tls::SecretFiles files) const {
  if (files.contains(tls::kCertificateFile)) {
    TANDEM_RETURN_IF_ERROR(PrepareForServer(pod_ip_, files));
  }
  const fs::path target = fs::path(install_folder_) / folder.target();
  try {
    fs::create_directories(target);
    fs::permissions(target, fs::perms::owner_all);
  } catch (const fs::filesystem_error& failure) {
    return Error{Code::kFailedPrecondition, failure.what()};
  }
  // A server checks the mode of the folder above too. If the image has that, it is right already.
  std::error_code ignored;
  fs::permissions((target / "..").lexically_normal(), fs::perms::others_all,
                  fs::perm_options::remove, ignored);
  for (const auto& [name, content] : files) {
    TANDEM_RETURN_IF_ERROR(WritePrivateFile(target / name, content));
  }
  return {};
}

bool SecretCopies::AreStale() {
  const std::lock_guard lock(mutex_);
  if (Now() >= next_look_) {
    next_look_ = After(kLookInterval);
    are_stale_ = false;
    for (Secret& secret : secrets_) {
      const auto files = tls::ReadSecretFolder(secret.folder.source());
      if (!secret.original || (files.ok() && *files == *secret.original)) {
        secret.report.NoteCheck({});
        continue;
      }
      const auto checked = Check(files);
      secret.report.NoteCheck(checked.ok() ? Status() : checked.error());
      are_stale_ = are_stale_ || checked.ok();
    }
  }
  return are_stale_;
}

}  // namespace tandem::agent::mindie
