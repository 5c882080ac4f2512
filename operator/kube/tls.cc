#include "operator/kube/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <vector>

namespace tandem::kube {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

// OpenSSL's default asks on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

Bio Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

std::vector<Certificate> ReadCertificates(const std::string& pem) {
  const Bio reader = Reader(pem);
  std::vector<Certificate> certificates;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  return certificates;
}

Status TrustOnly(SSL_CTX* context, const std::string& authority) {
  X509_STORE* store = X509_STORE_new();
  SSL_CTX_set_cert_store(context, store);
  // Like Go, accept an intermediate certificate as the root of trust.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  const std::vector<Certificate> roots = ReadCertificates(authority);
  if (roots.empty()) {
    return Error{Code::kInvalidArgument, "the certificate authority holds no PEM certificate"};
  }
  for (const Certificate& root : roots) {
    X509_STORE_add_cert(store, root.get());
  }
  return {};
}

Status Present(SSL_CTX* context, const TlsMaterial& material) {
  const std::vector<Certificate> chain = ReadCertificates(material.certificate);
  if (chain.empty() || SSL_CTX_use_certificate(context, chain.front().get()) != 1) {
    return Error{Code::kInvalidArgument, "the client certificate is not a usable PEM certificate"};
  }
  for (size_t index = 1; index < chain.size(); ++index) {
    SSL_CTX_add1_chain_cert(context, chain[index].get());
  }
  const Key key(PEM_read_bio_PrivateKey(Reader(material.key).get(), nullptr, NoPassphrase, nullptr),
                EVP_PKEY_free);
  if (!key) {
    return Error{Code::kInvalidArgument, "the client key is not an unencrypted PEM key"};
  }
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    return Error{Code::kInvalidArgument, "the client key does not match the client certificate"};
  }
  return {};
}

}  // namespace

Status ConfigureTls(SSL_CTX* context, const TlsMaterial& material) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  Status status = material.authority.empty() ? Status() : TrustOnly(context, material.authority);
  if (status.ok() && !material.certificate.empty()) {
    status = Present(context, material);
  }
  // Reading PEM to its end leaves an error, which this thread's next TLS call would report.
  ERR_clear_error();
  return status;
}

Status CheckTls(const TlsMaterial& material) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  return ConfigureTls(context.get(), material);
}

}  // namespace tandem::kube
