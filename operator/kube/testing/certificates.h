#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>

namespace tandem::kube::testing {

struct Identity {
  std::shared_ptr<X509> certificate;
  std::shared_ptr<EVP_PKEY> key;
  std::string certificate_pem;
  std::string key_pem;
};

template <typename Write>
std::string ToPem(const Write& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(memory.get(), &text);
  return {text, size};
}

// `alternative_names` is such as "IP:127.0.0.1,DNS:api". With no issuer, the result is a CA.
inline Identity Issue(const std::string& common_name, const Identity* issuer = nullptr,
                      const std::string& alternative_names = "DNS:unused") {
  Identity identity{.certificate = {X509_new(), X509_free},
                    .key = {EVP_EC_gen("P-256"), EVP_PKEY_free}};
  const Identity& signer = issuer != nullptr ? *issuer : identity;
  X509* certificate = identity.certificate.get();
  X509_set_version(certificate, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  X509_set_pubkey(certificate, identity.key.get());
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(common_name.c_str()), -1, -1,
                             0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  X509_EXTENSION* extension =
      issuer == nullptr
          ? X509V3_EXT_conf_nid(nullptr, nullptr, NID_basic_constraints, "CA:TRUE")
          : X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, alternative_names.c_str());
  X509_add_ext(certificate, extension, -1);
  X509_EXTENSION_free(extension);
  X509_sign(certificate, signer.key.get(), EVP_sha256());

  identity.certificate_pem = ToPem([&](BIO* out) { PEM_write_bio_X509(out, certificate); });
  identity.key_pem = ToPem([&](BIO* out) {
    PEM_write_bio_PrivateKey(out, identity.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
  return identity;
}

}  // namespace tandem::kube::testing
