#include "operator/kube/base64.h"

#include <openssl/evp.h>

#include <cctype>

namespace tandem::kube {

std::string EncodeBase64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> DecodeBase64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::string bytes(digits.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(digits.data()),
                                   static_cast<int>(digits.size()));
  // OpenSSL turns padding into zero bytes, and counts them.
  const int padding = digits.ends_with("==") ? 2 : static_cast<int>(digits.ends_with('='));
  if (size < padding) {
    return std::nullopt;
  }
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace tandem::kube
