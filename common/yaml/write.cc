#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <nlohmann/json.hpp>

#include "common/yaml/scalar.h"
#include "common/yaml/yaml.h"

namespace tandem::yaml {
namespace {

using nlohmann::json;

// Cautious, so that readers with other rules (dates, base 60) also see text.
bool NeedsNoQuotes(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/.-_:").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, is_plain) &&
         (std::isalpha(text.front()) != 0 || text.front() == '/') && text.back() != ':' &&
         ResolvePlainScalar(text).is_string();
}

// JSON's escapes are YAML's too, but for the pairs of surrogates. All outside ASCII is escaped,
// since YAML 1.1 takes some of that for line breaks. yaml-cpp's emitter would replace U+FFFF and
// its like.
std::string DoubleQuoted(const std::string& text) {
  constexpr std::size_t kEscapeBytes = 6;
  constexpr int kHex = 16;
  const std::string escaped = json(text).dump(-1, ' ', true, json::error_handler_t::replace);
  const auto unit_at = [&](std::size_t start) {
    return escaped[start + 1] == 'u' ? std::stoi(escaped.substr(start + 2, 4), nullptr, kHex) : 0;
  };
  std::string quoted;
  for (std::size_t next = 0; next < escaped.size();) {
    const bool is_escape = escaped[next] == '\\';
    if (const int high = is_escape ? unit_at(next) - 0xD800 : -1; high >= 0 && high < 0x400) {
      const int low = unit_at(next + kEscapeBytes) - 0xDC00;
      quoted += fmt::format("\\U{:08x}", 0x10000 + high * 0x400 + low);
      next += 2 * kEscapeBytes;
    } else {
      const std::size_t bytes = is_escape ? 2 : 1;
      quoted.append(escaped, next, bytes);
      next += bytes;
    }
  }
  return quoted;
}

std::string Text(const std::string& text) {
  return NeedsNoQuotes(text) ? text : DoubleQuoted(text);
}

bool IsBlock(const json& value) {
  return value.is_structured() && !value.empty();
}

// Starts where `out` ends, and indents each further line by `indent`. yaml-cpp's emitter would do
// this too, but it took 60 ms for the 49 pods of a large deployment.
void Write(const json& value, std::size_t indent, std::string& out) {
  // YAML's limit for a key without a "?" before it.
  constexpr std::size_t kMaxSimpleKey = 1024;
  if (!IsBlock(value)) {
    out += value.is_string() ? Text(value.get_ref<const std::string&>()) : value.dump();
    return;
  }
  const std::string new_line = "\n" + std::string(indent, ' ');
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    if (entry != value.begin()) {
      out += new_line;
    }
    if (value.is_array()) {
      out += "- ";
    } else {
      const std::string key = Text(entry.key());
      if (key.size() < kMaxSimpleKey) {
        out += key;
      } else {
        out.append("? ").append(key).append(new_line);
      }
      out += ':';
      out += IsBlock(*entry) ? new_line + "  " : " ";
    }
    Write(*entry, indent + 2, out);
  }
}

}  // namespace

std::string ToYaml(const json& value) {
  std::string out;
  Write(value, 0, out);
  return out + "\n";
}

}  // namespace tandem::yaml
