#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "common/http/server.h"
#include "common/tls/secret_watch.h"
#include "router/api_keys.h"

namespace tandem::router {

// What protects the clients' port: its certificate and its keys, each as last mounted.
class Gate {
 public:
  // An empty folder leaves that protection off.
  struct Folders {
    std::string certificate;
    std::string api_keys;
  };

  // Has `server` use them. This and the registry must outlive the server.
  Status Guard(const Folders& folders, prometheus::Registry& registry, http::ServerOptions& server);

 private:
  Result<std::optional<tls::Date>> AdoptCertificate(const tls::SecretFiles& files);
  Result<std::optional<tls::Date>> AdoptKeys(const tls::SecretFiles& files);
  [[nodiscard]] std::optional<http::Refusal> Admit(const http::Request& request) const;

  std::atomic<std::shared_ptr<http::ServerTls>> tls_;
  std::atomic<std::shared_ptr<const ApiKeys>> keys_;
  std::unique_ptr<tls::SecretWatch> certificate_watch_;
  std::unique_ptr<tls::SecretWatch> keys_watch_;
};

}  // namespace tandem::router
