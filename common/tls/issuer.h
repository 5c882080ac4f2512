#pragma once

#include <string>

#include "common/tls/pem.h"
#include "common/tls/secret_files.h"

namespace tandem::tls {

// ECDSA takes a thousandth of the time to make. MindIE accepts only RSA of 3072 bits or more.
enum class KeyKind { kEcdsa, kRsa };

struct Order {
  // A DNS name, for servers and clients alike.
  std::string name;
  KeyKind key_kind = KeyKind::kEcdsa;
  // They are valid from an hour before this, for the nodes whose clocks lag.
  Date now;
  Date expiry;
};

// A new authority and a certificate from it: ca.crt, ca.key, tls.crt and tls.key.
Result<SecretFiles> Issue(const Order& order);

// A tls.crt like that in `files`, for the same key, that also names an IP address. They must have
// the ca.key that signed it.
Result<std::string> ReissueForAddress(const SecretFiles& files, const std::string& ip);

}  // namespace tandem::tls
