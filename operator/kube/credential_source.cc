#include "operator/kube/credential_source.h"

#include <algorithm>
#include <utility>

#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "operator/kube/tls.h"

namespace tandem::kube {
namespace {

// The kubelet rotates a token at least two minutes before it expires.
constexpr auto kRefreshInterval = std::chrono::minutes(1);
constexpr auto kRetryInterval = std::chrono::seconds(5);
constexpr size_t kMaxFileBytes = 1 << 20;

// The text, without white space at its ends.
Result<std::string> Read(const Material& material, const std::string& what) {
  if (material.empty()) {
    return std::string();
  }
  const auto bytes = material.file.empty() ? material.data : ReadFile(material.file, kMaxFileBytes);
  const auto text = bytes.ok() ? DecodeText(*bytes) : bytes;
  if (!text.ok()) {
    return text.error().Within(what);
  }
  const size_t first = text->find_first_not_of(" \t\n");
  if (first == std::string::npos) {
    return Error{Code::kInvalidArgument,
                 (material.file.empty() ? what : what + " " + material.file) + " is empty"};
  }
  return text->substr(first, text->find_last_not_of(" \t\n") - first + 1);
}

Status CheckToken(const std::string& token) {
  const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (!std::ranges::all_of(token, is_printable)) {
    return Error{Code::kInvalidArgument, "the token must be one line of printable ASCII"};
  }
  return {};
}

}  // namespace

CredentialSource::CredentialSource(Config config, std::function<WallTime()> now)
    : config_(std::move(config)), now_(std::move(now)) {}

Result<Credentials> CredentialSource::Current(const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  if (current_ && now_() < refresh_at_) {
    return *current_;
  }
  if (const Status refreshed = Refresh(stop); !refreshed.ok()) {
    if (!current_ || stop.stop_requested()) {
      return refreshed.error();
    }
    log::Warn("keeping the previous credentials: {}", refreshed.error().message);
    refresh_at_ = now_() + kRetryInterval;
  }
  return *current_;
}

void CredentialSource::Reject(const Credentials& rejected) {
  const std::lock_guard lock(mutex_);
  if (current_ == rejected) {
    refresh_at_ = WallTime::min();
    from_plugin_.reset();
  }
}

Status CredentialSource::Refresh(const std::stop_token& stop) {
  TANDEM_ASSIGN_OR_RETURN(Credentials fresh, ReadConfigured());
  WallTime refresh_at = now_() + kRefreshInterval;
  if (config_.exec) {
    if (!from_plugin_ || now_() >= from_plugin_->expiry.value_or(WallTime::max())) {
      TANDEM_ASSIGN_OR_RETURN(
          from_plugin_, RunExecPlugin(*config_.exec, config_.endpoint, fresh.tls.authority, stop));
    }
    fresh.token = from_plugin_->token;
    fresh.tls.certificate = from_plugin_->certificate;
    fresh.tls.key = from_plugin_->key;
    refresh_at = std::min(refresh_at, from_plugin_->expiry.value_or(WallTime::max()));
  }
  const Status token_checked = CheckToken(fresh.token);
  if (Status checked = token_checked.ok() ? CheckTls(fresh.tls) : token_checked; !checked.ok()) {
    from_plugin_.reset();
    return checked;
  }
  current_ = std::move(fresh);
  refresh_at_ = refresh_at;
  return {};
}

Result<Credentials> CredentialSource::ReadConfigured() const {
  Credentials credentials;
  TlsMaterial& tls = credentials.tls;
  TANDEM_ASSIGN_OR_RETURN(credentials.token, Read(config_.token, "the token"));
  TANDEM_ASSIGN_OR_RETURN(tls.authority, Read(config_.authority, "the certificate authority"));
  TANDEM_ASSIGN_OR_RETURN(tls.certificate, Read(config_.certificate, "the client certificate"));
  TANDEM_ASSIGN_OR_RETURN(tls.key, Read(config_.key, "the client key"));
  return credentials;
}

}  // namespace tandem::kube
