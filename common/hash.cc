#include "common/hash.h"

#include <fmt/core.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include <array>
#include <span>
#include <vector>

#include "common/result.h"

namespace tandem {
namespace {

std::string ToHex(std::span<const unsigned char> bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) {
    hex += fmt::format("{:02x}", byte);
  }
  return hex;
}

void FillRandom(void* bytes, size_t size) {
  if (getentropy(bytes, size) != 0) {
    Abort(ErrnoError("getentropy").message);
  }
}

}  // namespace

std::string Sha256Hex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return ToHex(digest);
}

std::string RandomHex(size_t byte_count) {
  std::vector<unsigned char> bytes(byte_count);
  FillRandom(bytes.data(), bytes.size());
  return ToHex(bytes);
}

uint64_t RandomNumber() {
  uint64_t number = 0;
  FillRandom(&number, sizeof number);
  return number;
}

}  // namespace tandem
