#include <yaml-cpp/emitter.h>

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

std::string Text(const std::string& text) {
  if (NeedsNoQuotes(text)) {
    return text;
  }
  if (std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; })) {
    return json(text).dump();
  }
  YAML::Emitter out;
  // YAML 1.1 takes some characters outside ASCII for line breaks.
  out.SetOutputCharset(YAML::EscapeNonAscii);
  out << YAML::DoubleQuoted << text;
  return out.c_str();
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
