#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <cctype>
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

void WriteText(const std::string& text, YAML::Emitter& out) {
  if (!NeedsNoQuotes(text)) {
    out << YAML::DoubleQuoted;
  }
  out << text;
}

void Write(const json& value, YAML::Emitter& out) {
  if (value.is_structured() && value.empty()) {
    out << YAML::Flow;
  }
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& item : value.items()) {
      WriteText(item.key(), out);
      Write(item.value(), out);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const json& item : value) {
      Write(item, out);
    }
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    WriteText(value.get_ref<const std::string&>(), out);
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << value.dump();
  }
}

}  // namespace

std::string ToYaml(const json& value) {
  YAML::Emitter out;
  // YAML 1.1 takes some characters outside ASCII for line breaks.
  out.SetOutputCharset(YAML::EscapeNonAscii);
  Write(value, out);
  return std::string(out.c_str()) + "\n";
}

}  // namespace tandem::yaml
