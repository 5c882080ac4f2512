#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/tls/pem.h"
#include "common/tls/secret_files.h"

namespace tandem::tls {

// A certificate and its key, known to belong together and to be valid when they were read.
struct Identity {
  // For a server whose clients show no certificate.
  static Result<Identity> ReadForServer(const SecretFiles& files, Date now);
  // For both ends of a connection between pods. The certificate must pass its own AdmitPeer, and
  // lead to one of the authorities.
  static Result<Identity> ReadForPeers(const SecretFiles& files, Date now);

  // For a certificate that is known to lead to one of the authorities. That is not enough, since
  // one authority may sign for many deployments: it must also have one of our own names.
  [[nodiscard]] Status AdmitPeer(std::string_view certificate_pem) const;

  // As PEM. The chain starts with the certificate itself.
  std::string chain;
  std::string key;
  std::string authorities;
  // Its DNS and URI names, or else its subject.
  std::set<std::string> names;
  // Null for none.
  std::shared_ptr<X509_CRL> revocations;
  // The earliest in the chain, the authority included.
  Date expiry;
};

}  // namespace tandem::tls
