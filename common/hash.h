#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// 64 lower-case hex digits.
std::string Sha256Hex(std::string_view bytes);

// `byte_count` unguessable bytes, as twice that many hex digits.
std::string RandomHex(size_t byte_count);

uint64_t RandomNumber();

}  // namespace tandem
