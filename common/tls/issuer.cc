#include "common/tls/issuer.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "common/hash.h"
#include "common/tls/identity.h"

namespace tandem::tls {
namespace {

constexpr size_t kRsaBits = 3072;
constexpr auto kClockSkew = std::chrono::hours(1);
constexpr size_t kAuthorityIdBytes = 8;

// With their values in the syntax of OpenSSL's configuration.
using Extensions = std::vector<std::pair<int, std::string>>;

struct Draft {
  std::string common_name;
  Date start;
  Date expiry;
  Extensions extensions;
};

Extensions AuthorityExtensions() {
  return {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
          {NID_key_usage, "critical,digitalSignature,keyCertSign,cRLSign"},
          {NID_subject_key_identifier, "hash"}};
}

Draft PodDraft(const std::string& names, Date start, Date expiry) {
  return {"Tandem pod",
          start,
          expiry,
          {{NID_basic_constraints, "critical,CA:FALSE"},
           {NID_key_usage, "critical,digitalSignature,keyEncipherment"},
           {NID_ext_key_usage, "serverAuth,clientAuth"},
           {NID_subject_key_identifier, "hash"},
           {NID_authority_key_identifier, "keyid"},
           {NID_subject_alt_name, names}}};
}

Result<Key> MakeKey(KeyKind kind) {
  Key key(kind == KeyKind::kRsa ? EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", kRsaBits)
                                : EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (!key) {
    return OpenSslError("cannot make a key");
  }
  return key;
}

bool SetDate(ASN1_TIME* field, Date date) {
  return ASN1_TIME_set(field, date.time_since_epoch().count()) != nullptr;
}

bool AddExtensions(const Extensions& extensions, X509* issuer, X509* certificate) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  return std::ranges::all_of(extensions, [&](const auto& entry) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, entry.first, entry.second.c_str()));
    return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  });
}

// Without an `issuer`, it is its own.
Result<Certificate> Sign(const Draft& draft, EVP_PKEY& key, X509* issuer, EVP_PKEY& issuer_key) {
  Certificate certificate(X509_new());
  X509* made = certificate.get();
  issuer = issuer == nullptr ? made : issuer;
  const auto* name = reinterpret_cast<const unsigned char*>(draft.common_name.c_str());
  const bool is_signed =
      made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), RandomNumber() | 1) == 1 &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_UTF8, name, -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
      SetDate(X509_getm_notBefore(made), draft.start) &&
      SetDate(X509_getm_notAfter(made), draft.expiry) && X509_set_pubkey(made, &key) == 1 &&
      AddExtensions(draft.extensions, issuer, made) &&
      X509_sign(made, &issuer_key, EVP_sha256()) > 0;
  if (!is_signed) {
    return OpenSslError("cannot sign a certificate");
  }
  return certificate;
}

}  // namespace

Result<SecretFiles> Issue(const Order& order) {
  const Date start = order.now - kClockSkew;
  TANDEM_ASSIGN_OR_RETURN(const Key authority_key, MakeKey(order.key_kind));
  TANDEM_ASSIGN_OR_RETURN(const Key key, MakeKey(order.key_kind));
  // A bundle holds several authorities, and OpenSSL finds them by name.
  const Draft authority_draft = {"Tandem authority " + RandomHex(kAuthorityIdBytes), start,
                                 order.expiry, AuthorityExtensions()};
  TANDEM_ASSIGN_OR_RETURN(const Certificate authority,
                          Sign(authority_draft, *authority_key, nullptr, *authority_key));
  TANDEM_ASSIGN_OR_RETURN(const Certificate certificate,
                          Sign(PodDraft("DNS:" + order.name, start, order.expiry), *key,
                               authority.get(), *authority_key));
  return SecretFiles{{kAuthoritiesFile, ToPem(*authority)},
                     {kAuthorityKeyFile, ToPem(*authority_key)},
                     {kCertificateFile, ToPem(*certificate)},
                     {kKeyFile, ToPem(*key)}};
}

Result<std::string> ReissueForAddress(const SecretFiles& files, const std::string& ip) {
  const Date now = Today();
  TANDEM_ASSIGN_OR_RETURN(const Identity model, Identity::ReadForPeers(files, now));
  TANDEM_ASSIGN_OR_RETURN(const Key key, ParseKey(model.key));
  TANDEM_ASSIGN_OR_RETURN(const auto authorities, ParseCertificates(model.authorities));
  TANDEM_ASSIGN_OR_RETURN(const std::string key_text, TextOfFile(files, kAuthorityKeyFile));
  const Result<Key> authority_key = ParseKey(key_text);
  const auto authority = std::ranges::find_if(authorities, [&](const Certificate& candidate) {
    return authority_key.ok() && X509_check_private_key(candidate.get(), authority_key->get()) == 1;
  });
  ERR_clear_error();
  if (authority == authorities.end()) {
    return Error{Code::kInvalidArgument, "ca.key is not the key of any authority in ca.crt"};
  }
  const Draft draft =
      PodDraft("DNS:" + *model.names.begin() + ",IP:" + ip, now - kClockSkew, model.expiry);
  TANDEM_ASSIGN_OR_RETURN(const Certificate certificate,
                          Sign(draft, *key, authority->get(), **authority_key));
  return ToPem(*certificate);
}

}  // namespace tandem::tls
