#pragma once

#include <array>
#include <string>

namespace tandem::http {

// Why a server turned a client away, or cut it off.
enum class Rejection {
  kHandshake,
  kUnauthorized,
  kMalformed,
  kHeaderSize,
  kBodySize,
  kBodyBudget,
  kConnections,
  kSlowWriter,
  kSlowReader,
};

// In that order, as label values.
inline constexpr std::array kRejectionNames = {"handshake",   "unauthorized", "malformed",
                                               "header_size", "body_size",    "body_budget",
                                               "connections", "slow_writer",  "slow_reader"};

struct Refusal {
  Rejection rejection = Rejection::kMalformed;
  int status = 400;
  std::string reason;
};

}  // namespace tandem::http
