#include "router/gate.h"

#include "common/http/server_tls.h"

namespace tandem::router {

Status Gate::Guard(const Folders& folders, prometheus::Registry& registry,
                   http::ServerOptions& server) {
  if (!folders.certificate.empty()) {
    const auto adopt = std::bind_front(&Gate::AdoptCertificate, this);
    TANDEM_ASSIGN_OR_RETURN(
        certificate_watch_,
        tls::SecretWatch::Start({"infer", folders.certificate, adopt}, registry));
    server.tls = [this] { return tls_.load(); };
  }
  if (!folders.api_keys.empty()) {
    const auto adopt = std::bind_front(&Gate::AdoptKeys, this);
    TANDEM_ASSIGN_OR_RETURN(
        keys_watch_, tls::SecretWatch::Start({"api-keys", folders.api_keys, adopt}, registry));
    server.admit = std::bind_front(&Gate::Admit, this);
  }
  return {};
}

Result<std::optional<tls::Date>> Gate::AdoptCertificate(const tls::SecretFiles& files) {
  TANDEM_ASSIGN_OR_RETURN(const auto identity, tls::Identity::ReadForServer(files, tls::Today()));
  TANDEM_ASSIGN_OR_RETURN(tls_, http::MakeServerTls(identity));
  return std::optional(identity.expiry);
}

Result<std::optional<tls::Date>> Gate::AdoptKeys(const tls::SecretFiles& files) {
  TANDEM_ASSIGN_OR_RETURN(ApiKeys keys, ApiKeys::Read(files));
  keys_ = std::make_shared<const ApiKeys>(std::move(keys));
  return std::optional<tls::Date>();
}

std::optional<http::Refusal> Gate::Admit(const http::Request& request) const {
  if (keys_.load()->Admits(request.authorization)) {
    return std::nullopt;
  }
  return http::Refusal{http::Rejection::kUnauthorized, 401,
                       request.authorization.empty()
                           ? "this endpoint needs an API key; send \"Authorization: Bearer KEY\""
                           : "the API key is not one of this endpoint's"};
}

}  // namespace tandem::router
