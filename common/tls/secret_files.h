#pragma once

#include <map>
#include <string>

#include "common/result.h"

namespace tandem::tls {

// A Secret's data, by key.
using SecretFiles = std::map<std::string, std::string, std::less<>>;

// The first three are cert-manager's.
inline constexpr const char* kAuthoritiesFile = "ca.crt";
inline constexpr const char* kCertificateFile = "tls.crt";
inline constexpr const char* kKeyFile = "tls.key";
inline constexpr const char* kRevocationsFile = "ca.crl";
inline constexpr const char* kAuthorityKeyFile = "ca.key";

// Reads a mounted Secret as it was at one moment, even while the kubelet replaces it. Names that
// start with a dot are passed over.
Result<SecretFiles> ReadSecretFolder(const std::string& folder);

// One file as UTF-8, however it was saved. Errors name it.
Result<std::string> TextOfFile(const SecretFiles& files, std::string_view name);

}  // namespace tandem::tls
