#include "operator/kube/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <span>

#include "common/tls/pem.h"

namespace tandem::kube {
namespace {

Status TrustOnly(SSL_CTX* context, const std::string& authority) {
  const auto roots = tls::ParseCertificates(authority);
  if (!roots.ok()) {
    return roots.error().Within("the certificate authority");
  }
  X509_STORE* store = X509_STORE_new();
  SSL_CTX_set_cert_store(context, store);
  // Like Go, accept an intermediate certificate as the root of trust.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const tls::Certificate& root : *roots) {
    X509_STORE_add_cert(store, root.get());
  }
  return {};
}

Status Present(SSL_CTX* context, const TlsMaterial& material) {
  const auto chain = tls::ParseCertificates(material.certificate);
  if (!chain.ok()) {
    return chain.error().Within("the client certificate");
  }
  if (SSL_CTX_use_certificate(context, chain->front().get()) != 1) {
    return Error{Code::kInvalidArgument,
                 tls::OpenSslError("cannot use the client certificate").message};
  }
  for (const tls::Certificate& issuer : std::span(*chain).subspan(1)) {
    SSL_CTX_add1_chain_cert(context, issuer.get());
  }
  const Result<tls::Key> key = tls::ParseKey(material.key);
  if (!key.ok()) {
    return key.error().Within("the client key");
  }
  if (SSL_CTX_use_PrivateKey(context, key->get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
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
  // This thread's next TLS call would otherwise report what went wrong here.
  ERR_clear_error();
  return status;
}

Status CheckTls(const TlsMaterial& material) {
  const tls::Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  return ConfigureTls(context.get(), material);
}

}  // namespace tandem::kube
