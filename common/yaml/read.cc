#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "common/text.h"
#include "common/yaml/builder.h"
#include "common/yaml/read_json.h"
#include "common/yaml/scalar.h"
#include "common/yaml/slips.h"
#include "common/yaml/yaml.h"

namespace tandem::yaml {
namespace {

using nlohmann::json;

// yaml-cpp turns the escapes \N and \_ into one Latin-1 byte each, not into UTF-8.
std::string RepairEscapes(const std::string& text) {
  std::string repaired;
  int continuations_due = 0;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0xC0) {
      continuations_due = 1 + static_cast<int>(byte >= 0xE0) + static_cast<int>(byte >= 0xF0);
    } else if (byte >= 0x80 && continuations_due > 0) {
      --continuations_due;
    } else if (byte >= 0x80) {
      repaired += '\xC2';
    }
    repaired += letter;
  }
  return ToValidUtf8(std::move(repaired));
}

json ResolveScalar(const std::string& tag, const std::string& text) {
  constexpr std::string_view kCoreTags = "tag:yaml.org,2002:";
  const std::string core_type = tag.starts_with(kCoreTags) ? tag.substr(kCoreTags.size()) : "";
  if (core_type == "binary") {
    throw Refusal("!!binary is not supported; write the value as text");
  }
  const bool plain = tag == "?";
  if (!plain && (core_type.empty() || core_type == "str")) {
    return RepairEscapes(text);
  }
  RefuseLookalikesAround(text);
  json value = ResolvePlainScalar(text);
  if (value.is_number_float() && !std::isfinite(value.get<double>())) {
    throw Refusal(fmt::format("JSON has no number {}; quote it if it is text", text));
  }
  return value;
}

// Events rather than yaml-cpp's tree, which hides aliases and accepts duplicate keys.
class YamlEvents final : public YAML::EventHandler {
 public:
  explicit YamlEvents(Builder& builder) : builder_(builder) {}

  [[nodiscard]] const YAML::Mark& mark() const { return mark_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    mark_ = mark;
    // At a stray comma yaml-cpp reports empty documents without end.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw Refusal("unexpected character");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    At(mark).AddScalar(nullptr, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    At(mark).AddAlias(anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Builder& builder = At(mark);
    if (text == "<<" && (tag == "?" || tag == "tag:yaml.org,2002:merge")) {
      builder.AddMergeMarker();
    } else {
      builder.AddScalar(ResolveScalar(tag, text), anchor);
    }
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    At(mark).Open(json::array(), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    At(mark).Open(json::object(), anchor);
  }
  void OnSequenceEnd() override { builder_.Close(); }
  void OnMapEnd() override { builder_.Close(); }

 private:
  Builder& At(const YAML::Mark& mark) {
    mark_ = mark;
    return builder_;
  }

  Builder& builder_;
  YAML::Mark mark_;
  int document_start_ = -1;
};

Error ErrorAt(const YAML::Mark& mark, std::string_view cause) {
  return {Code::kInvalidArgument, fmt::format("line {}, column {}: {}", mark.line + 1,
                                              mark.column + 1, Abbreviate(cause, 200))};
}

Result<std::vector<json>> ReadYaml(const std::string& text) {
  Builder builder;
  YamlEvents events(builder);
  // yaml-cpp lets a quote run to the end of the input, but not across a document's end marker.
  std::istringstream input(text + (text.ends_with('\n') ? "...\n" : "\n...\n"));
  try {
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(events)) {
    }
  } catch (const Refusal& refusal) {
    return ErrorAt(events.mark(), refusal.what());
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
      return ErrorAt(events.mark(), "a quote at or after this place is never closed");
    }
    return ErrorAt(error.mark, "not valid YAML: " + error.msg + LikelyCause(text, error));
  }
  return builder.TakeDocuments();
}

// JSON is tried on its own because yaml-cpp refuses some of it, such as surrogate pairs.
Result<std::vector<json>> ReadJsonOrYaml(const std::string& text) {
  auto as_json = ReadJsonValues(text);
  if (as_json.ok() && std::ranges::all_of(*as_json, &json::is_object)) {
    return as_json;
  }
  auto as_yaml = ReadYaml(text);
  if (as_yaml.ok() || as_json.ok()) {
    return as_yaml;
  }
  // Neither takes it. Quoted keys, and no document marker, tell that JSON was meant.
  const bool is_json =
      text.find("\":") != std::string::npos && text.find("\n---") == std::string::npos;
  return is_json ? as_json.error() : as_yaml.error();
}

}  // namespace

Result<std::vector<json>> ParseYamlDocuments(std::string_view text) {
  if (text.size() > kMaxInputBytes) {
    return Error{Code::kOutOfRange, fmt::format("larger than {} MiB", kMaxInputBytes >> 20U)};
  }
  TANDEM_ASSIGN_OR_RETURN(const std::string decoded, DecodeText(text));
  const std::size_t first = decoded.find_first_not_of(" \t\n");
  return first != std::string::npos && decoded[first] == '{' ? ReadJsonOrYaml(decoded)
                                                             : ReadYaml(decoded);
}

}  // namespace tandem::yaml
