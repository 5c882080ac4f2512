#pragma once

#include <openssl/evp.h>
#include <openssl/x509.h>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

// OpenSSL's objects, owned, and their text forms.
namespace tandem::tls {

template <auto Release>
struct Releaser {
  template <typename Object>
  void operator()(Object* object) const {
    Release(object);
  }
};

template <typename Object, auto Release>
using Owned = std::unique_ptr<Object, Releaser<Release>>;

using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using RevocationList = Owned<X509_CRL, X509_CRL_free>;

// Not the clock's own precision, in which a certificate for the year 9999 would overflow.
using Date = std::chrono::sys_seconds;

inline Date Today() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

// At least one. Errors quote nothing of the text.
Result<std::vector<Certificate>> ParseCertificates(std::string_view text);
Result<Key> ParseKey(std::string_view text);
Result<RevocationList> ParseRevocationList(std::string_view text);

std::string ToPem(const X509& certificate);
std::string ToPem(const EVP_PKEY& key);

Date ToDate(const ASN1_TIME& time);

// `what`, with OpenSSL's reason. It clears the thread's errors, which would confuse its next call.
Error OpenSslError(std::string_view what);

}  // namespace tandem::tls
