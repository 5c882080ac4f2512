#pragma once

#include <string>
#include <string_view>

#include "common/hash.h"

namespace tandem {

// How an agent tells the operator which text of an annotation it has acted on. Empty for none.
inline std::string OrderDigest(std::string_view order) {
  constexpr size_t kDigits = 16;
  return order.empty() ? "" : Sha256Hex(order).substr(0, kDigits);
}

}  // namespace tandem
