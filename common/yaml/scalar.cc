#include "common/yaml/scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

namespace tandem::yaml {
namespace {

using nlohmann::json;

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

bool StartsLikeNumber(std::string_view text) {
  return text.find_first_of("0123456789.") == 0;
}

// Removes the prefix that gives the base, if there is one.
int TakeBase(std::string_view& digits) {
  const std::string_view prefix = digits.substr(0, 2);
  int base = 0;
  if (IsOneOf(prefix, {"0x", "0X"})) {
    base = 16;
  } else if (IsOneOf(prefix, {"0o", "0O"})) {
    base = 8;
  } else if (IsOneOf(prefix, {"0b", "0B"})) {
    base = 2;
  } else {
    return digits.starts_with('0') ? 8 : 10;
  }
  digits.remove_prefix(2);
  return base;
}

std::optional<json> ReadInteger(std::string_view digits, bool negative) {
  const int base = TakeBase(digits);
  std::uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), magnitude, base);
  if (error != std::errc() || end != digits.end()) {
    return std::nullopt;
  }
  if (!negative) {
    return json(magnitude);
  }
  if (magnitude > std::uint64_t{1} << 63U) {
    return std::nullopt;
  }
  return json(static_cast<std::int64_t>(0 - magnitude));
}

std::optional<json> ReadNumber(std::string text) {
  if (!StartsLikeNumber(text) && text.find_first_of("+-") != 0) {
    return std::nullopt;
  }
  std::erase(text, '_');
  std::string_view digits = text;
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) {
    digits.remove_prefix(1);
  }
  if (!StartsLikeNumber(digits)) {
    return std::nullopt;
  }
  if (auto integer = ReadInteger(digits, negative)) {
    return integer;
  }
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) {
    return std::nullopt;
  }
  return WholeAsInteger(negative ? -number : number);
}

}  // namespace

json WholeAsInteger(double number) {
  constexpr double kLargestExact = 0x1p53;
  if (std::abs(number) <= kLargestExact && number == std::trunc(number)) {
    return static_cast<std::int64_t>(number);
  }
  return number;
}

json ResolvePlainScalar(const std::string& text) {
  if (IsOneOf(text, {"", "~", "null", "Null", "NULL"})) {
    return nullptr;
  }
  if (IsOneOf(text, {"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"})) {
    return true;
  }
  if (IsOneOf(text, {"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"})) {
    return false;
  }
  if (IsOneOf(text, {".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"})) {
    return std::numeric_limits<double>::infinity();
  }
  if (IsOneOf(text, {"-.inf", "-.Inf", "-.INF"})) {
    return -std::numeric_limits<double>::infinity();
  }
  if (IsOneOf(text, {".nan", ".NaN", ".NAN"})) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  return ReadNumber(text).value_or(json(text));
}

}  // namespace tandem::yaml
