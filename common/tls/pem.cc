#include "common/tls/pem.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <ctime>

namespace tandem::tls {
namespace {

using Bio = Owned<BIO, BIO_free>;

Bio Reader(std::string_view text) {
  return Bio(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

// Otherwise OpenSSL would ask on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

std::string TextOf(const Bio& bio) {
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(bio.get(), &data));
  return {data, size};
}

Error Unreadable(std::string message) {
  ERR_clear_error();
  return {Code::kInvalidArgument, std::move(message)};
}

}  // namespace

Result<std::vector<Certificate>> ParseCertificates(std::string_view text) {
  const Bio reader = Reader(text);
  std::vector<Certificate> certificates;
  ERR_clear_error();
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(certificate);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Unreadable(fmt::format("certificate {} is damaged", certificates.size() + 1));
  }
  if (certificates.empty()) {
    return Unreadable("has no certificate in PEM form");
  }
  ERR_clear_error();
  return certificates;
}

Result<Key> ParseKey(std::string_view text) {
  Key key(PEM_read_bio_PrivateKey(Reader(text).get(), nullptr, NoPassword, nullptr));
  if (!key) {
    const bool is_encrypted = text.find("ENCRYPTED") != std::string_view::npos;
    return Unreadable(is_encrypted ? "is encrypted; store it without a password"
                                   : "has no private key in PEM form");
  }
  ERR_clear_error();
  return key;
}

Result<RevocationList> ParseRevocationList(std::string_view text) {
  RevocationList list(PEM_read_bio_X509_CRL(Reader(text).get(), nullptr, NoPassword, nullptr));
  if (!list) {
    return Unreadable("has no revocation list in PEM form");
  }
  return list;
}

std::string ToPem(const X509& certificate) {
  const Bio writer(BIO_new(BIO_s_mem()));
  PEM_write_bio_X509(writer.get(), &certificate);
  return TextOf(writer);
}

std::string ToPem(const EVP_PKEY& key) {
  const Bio writer(BIO_new(BIO_s_mem()));
  PEM_write_bio_PrivateKey(writer.get(), &key, nullptr, nullptr, 0, nullptr, nullptr);
  return TextOf(writer);
}

Date ToDate(const ASN1_TIME& time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(&time, &parts) == 1 ? Date(std::chrono::seconds(timegm(&parts))) : Date();
}

Error OpenSslError(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  Error error{Code::kInternal,
              fmt::format("{}: {}", what, reason == nullptr ? "no reason given" : reason)};
  ERR_clear_error();
  return error;
}

}  // namespace tandem::tls
