#include "common/tls/identity.h"

#include <fmt/chrono.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <span>

namespace tandem::tls {
namespace {

// OpenSSL's security level 2, which Debian enforces at each handshake: RSA from 2048 bits.
constexpr int kMinSecurityBits = 112;

void FreeStack(STACK_OF(X509) * stack) {
  sk_X509_free(stack);
}

Error Mistake(std::string message) {
  ERR_clear_error();
  return {Code::kInvalidArgument, std::move(message)};
}

template <typename Parsed>
Result<Parsed> Parse(const SecretFiles& files, const char* name,
                     Result<Parsed> (*parse)(std::string_view)) {
  TANDEM_ASSIGN_OR_RETURN(const std::string text, TextOfFile(files, name));
  Result<Parsed> parsed = parse(text);
  return parsed.ok() ? std::move(parsed) : parsed.error().Within(name);
}

std::string Join(const std::vector<Certificate>& certificates) {
  std::string text;
  for (const Certificate& certificate : certificates) {
    text += ToPem(*certificate);
  }
  return text;
}

Date ExpiryOf(const X509& certificate) {
  return ToDate(*X509_get0_notAfter(&certificate));
}

std::string Format(Date date) {
  return fmt::format("{:%FT%T}Z", fmt::gmtime(std::time_t{date.time_since_epoch().count()}));
}

std::set<std::string> NamesOf(const X509& certificate) {
  std::set<std::string> names;
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> listed(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int index = 0; index < sk_GENERAL_NAME_num(listed.get()); ++index) {
    int kind = 0;
    const void* value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(listed.get(), index), &kind);
    if (kind == GEN_DNS || kind == GEN_URI) {
      const auto* text = static_cast<const ASN1_IA5STRING*>(value);
      const unsigned char* bytes = ASN1_STRING_get0_data(text);
      names.emplace(bytes, bytes + ASN1_STRING_length(text));
    }
  }
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  if (names.empty() && X509_NAME_entry_count(subject) > 0) {
    char* line = X509_NAME_oneline(subject, nullptr, 0);
    names.emplace(line == nullptr ? "" : line);
    OPENSSL_free(line);
  }
  return names;
}

Status CheckPair(const X509& certificate, const EVP_PKEY& key, Date now) {
  if (X509_check_private_key(&certificate, &key) != 1) {
    return Mistake("tls.key is not the key of the first certificate in tls.crt");
  }
  if (EVP_PKEY_get_security_bits(&key) < kMinSecurityBits) {
    return Mistake(fmt::format("tls.key has only {} bits; use RSA of 2048 or more, or ECDSA",
                               EVP_PKEY_get_bits(&key)));
  }
  if (const Date start = ToDate(*X509_get0_notBefore(&certificate)); now < start) {
    return Mistake("tls.crt is not valid before " + Format(start));
  }
  if (now >= ExpiryOf(certificate)) {
    return Mistake("tls.crt expired at " + Format(ExpiryOf(certificate)));
  }
  return {};
}

// As a peer will. Gives the earliest expiry on the way to the authority.
Result<Date> Verify(const std::vector<Certificate>& chain,
                    const std::vector<Certificate>& authorities, int purpose, Date now) {
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  for (const Certificate& authority : authorities) {
    X509_STORE_add_cert(store.get(), authority.get());
  }
  const Owned<STACK_OF(X509), FreeStack> between(sk_X509_new_null());
  for (const Certificate& certificate : std::span(chain).subspan(1)) {
    sk_X509_push(between.get(), certificate.get());
  }
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  X509_STORE_CTX_init(check.get(), store.get(), chain.front().get(), between.get());
  X509_STORE_CTX_set_purpose(check.get(), purpose);
  X509_STORE_CTX_set_time(check.get(), 0, now.time_since_epoch().count());
  if (X509_verify_cert(check.get()) != 1) {
    const int error = X509_STORE_CTX_get_error(check.get());
    return Mistake(error == X509_V_ERR_INVALID_PURPOSE
                       ? "tls.crt must have the usages \"server auth\" and \"client auth\""
                       : fmt::format("tls.crt does not lead to a root in ca.crt: {}",
                                     X509_verify_cert_error_string(error)));
  }
  const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(check.get());
  Date expiry = Date::max();
  for (int index = 0; index < sk_X509_num(path); ++index) {
    expiry = std::min(expiry, ExpiryOf(*sk_X509_value(path, index)));
  }
  return expiry;
}

}  // namespace

Result<Identity> Identity::ReadForServer(const SecretFiles& files, Date now) {
  TANDEM_ASSIGN_OR_RETURN(const auto chain, Parse(files, kCertificateFile, ParseCertificates));
  TANDEM_ASSIGN_OR_RETURN(const Key key, Parse(files, kKeyFile, ParseKey));
  const X509& certificate = *chain.front();
  TANDEM_RETURN_IF_ERROR(CheckPair(certificate, *key, now));
  return Identity{.chain = Join(chain),
                  .key = ToPem(*key),
                  .names = NamesOf(certificate),
                  .expiry = ExpiryOf(certificate)};
}

Result<Identity> Identity::ReadForPeers(const SecretFiles& files, Date now) {
  TANDEM_ASSIGN_OR_RETURN(Identity identity, ReadForServer(files, now));
  TANDEM_ASSIGN_OR_RETURN(const auto chain, ParseCertificates(identity.chain));
  TANDEM_ASSIGN_OR_RETURN(const auto roots, Parse(files, kAuthoritiesFile, ParseCertificates));
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    TANDEM_ASSIGN_OR_RETURN(identity.expiry, Verify(chain, roots, purpose, now));
  }
  identity.authorities = Join(roots);
  if (files.contains(kRevocationsFile)) {
    TANDEM_ASSIGN_OR_RETURN(identity.revocations,
                            Parse(files, kRevocationsFile, ParseRevocationList));
  }
  if (identity.names.empty()) {
    return Mistake("tls.crt has no DNS name, URI or subject by which pods could know each other");
  }
  if (const Status admitted = identity.AdmitPeer(identity.chain); !admitted.ok()) {
    return admitted.error().Within(kCertificateFile);
  }
  return identity;
}

Status Identity::AdmitPeer(std::string_view certificate_pem) const {
  TANDEM_ASSIGN_OR_RETURN(const auto peer_chain, ParseCertificates(certificate_pem));
  X509& peer = *peer_chain.front();
  X509_REVOKED* entry = nullptr;
  if (revocations && X509_CRL_get0_by_cert(revocations.get(), &entry, &peer) == 1) {
    return Error{Code::kPermissionDenied, "the certificate has been revoked"};
  }
  const auto is_ours = [this](const std::string& name) { return names.contains(name); };
  if (std::ranges::none_of(NamesOf(peer), is_ours)) {
    return Error{Code::kPermissionDenied, "the certificate has none of this deployment's names"};
  }
  return {};
}

}  // namespace tandem::tls
