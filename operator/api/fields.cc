#include "operator/api/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "operator/api/names.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxMapEntries = 64;

const json& EmptyObject() {
  static const json kEmpty = json::object();
  return kEmpty;
}

// The API server counts characters, not bytes.
std::size_t CountCharacters(std::string_view text) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

}  // namespace

std::string Show(const json& value) {
  if (value.is_string()) {
    return "the text " + Quote(value.get_ref<const std::string&>());
  }
  if (value.is_structured()) {
    return value.is_array() ? "a list" : "a mapping";
  }
  return value.dump();
}

Fields::Fields(const json& value, std::string path, FieldErrors& errors)
    : object_(value.is_object() ? &value : &EmptyObject()),
      wrong_type_(!value.is_object()),
      path_(std::move(path)),
      errors_(&errors) {
  if (wrong_type_) {
    errors.push_back({path_, "must be a mapping of fields, not " + Show(value)});
  }
}

std::optional<std::string> Fields::Text(std::string_view key, std::size_t max_length) {
  const json* value = Find(key);
  return value == nullptr ? std::nullopt : CheckText(PathOf(key), *value, max_length);
}

std::optional<std::string> Fields::Choice(std::string_view key,
                                          const std::vector<std::string_view>& choices) {
  auto text = Text(key, 63);
  if (text && std::ranges::find(choices, *text) == choices.end()) {
    Fail(key, fmt::format("{} is not supported; {}", Quote(*text), Suggest(*text, choices)));
    return std::nullopt;
  }
  return text;
}

std::optional<int> Fields::Integer(std::string_view key, Range range) {
  const json* value = Find(key);
  return value == nullptr ? std::nullopt : CheckInteger(key, *value, range);
}

std::optional<double> Fields::Number(std::string_view key, Range range) {
  const json* value = Find(key);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (value->is_number() && value->get<double>() >= range.min &&
      value->get<double>() <= range.max) {
    return value->get<double>();
  }
  Fail(key,
       fmt::format("must be a number from {} to {}, not {}", range.min, range.max, Show(*value)));
  return std::nullopt;
}

std::optional<bool> Fields::Boolean(std::string_view key) {
  const json* value = Find(key);
  if (value == nullptr) {
    return std::nullopt;
  }
  if (!value->is_boolean()) {
    Fail(key, "must be true or false, not " + Show(*value));
    return std::nullopt;
  }
  return value->get<bool>();
}

Fields Fields::Object(std::string_view key) {
  const json* value = Find(key);
  Fields child(value == nullptr ? EmptyObject() : *value, PathOf(key), *errors_);
  child.wrong_type_ = child.wrong_type_ || wrong_type_;
  return child;
}

std::vector<Fields> Fields::Objects(std::string_view key, std::size_t max_items) {
  const json* list = Find(key);
  if (list == nullptr) {
    return {};
  }
  if (!list->is_array()) {
    Fail(key,
         fmt::format("must be a list, not {}; start each entry with \"- name:\"", Show(*list)));
    return {};
  }
  if (list->size() > max_items) {
    Fail(key, fmt::format("has {} entries; keep it to {}", list->size(), max_items));
    return {};
  }
  std::vector<Fields> items;
  for (const json& item : *list) {
    items.emplace_back(item, fmt::format("{}[{}]", PathOf(key), items.size()), *errors_);
  }
  return items;
}

std::map<std::string, std::string> Fields::TextMap(std::string_view key, std::size_t max_length) {
  Fields map = Object(key);
  if (map.Json().size() > kMaxMapEntries) {
    Fail(key, fmt::format("has {} entries; keep it to {}", map.Json().size(), kMaxMapEntries));
    return {};
  }
  std::map<std::string, std::string> entries;
  for (const auto& item : map.Json().items()) {
    if (auto text = map.Text(item.key(), max_length)) {
      entries[item.key()] = *std::move(text);
    }
  }
  return entries;
}

std::vector<std::string> Fields::Texts(std::string_view key, std::size_t max_length) {
  std::vector<std::string> texts;
  std::size_t index = 0;
  for (const json& item : FindShortList(key)) {
    if (auto text = CheckText(fmt::format("{}[{}]", PathOf(key), index++), item, max_length)) {
      texts.push_back(*std::move(text));
    }
  }
  return texts;
}

std::vector<int> Fields::Integers(std::string_view key, Range range) {
  std::vector<int> numbers;
  for (const json& item : FindShortList(key)) {
    if (const auto number = CheckInteger(key, item, range)) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

void Fields::Ignore(std::string_view key) {
  if (std::ranges::find(known_, key) == known_.end()) {
    known_.push_back(key);
  }
}

bool Fields::Has(std::string_view key) const {
  const auto found = object_->find(key);
  return found != object_->end() && !found->is_null();
}

void Fields::Require(std::string_view key, std::string_view fix) {
  if (!wrong_type_ && !Has(key)) {
    Fail(key, fmt::format("is required; {}", fix));
  }
}

void Fields::Fail(std::string_view key, std::string message) {
  errors_->push_back({PathOf(key), std::move(message)});
}

void Fields::RefuseUnknown() {
  for (const auto& item : object_->items()) {
    if (std::ranges::find(known_, item.key()) == known_.end()) {
      Fail(item.key(),
           "unknown field; " + (known_.empty() ? "remove it" : Suggest(item.key(), known_)));
    }
  }
}

void Fields::RefuseMisspelt(const std::vector<std::string_view>& names) {
  for (const auto& item : object_->items()) {
    if (std::ranges::find(names, item.key()) == names.end() && Closest(item.key(), names)) {
      Fail(item.key(), "unknown field; " + Suggest(item.key(), names));
    }
  }
}

const json* Fields::Find(std::string_view key) {
  Ignore(key);
  return Has(key) ? &object_->at(key) : nullptr;
}

const json& Fields::FindShortList(std::string_view key) {
  const json* list = Find(key);
  if (list != nullptr && (!list->is_array() || list->size() > kMaxMapEntries)) {
    Fail(key, fmt::format("must be a list of at most {} entries, such as [a, b]", kMaxMapEntries));
    return EmptyObject();
  }
  return list == nullptr ? EmptyObject() : *list;
}

std::optional<int> Fields::CheckInteger(std::string_view key, const json& value, Range range) {
  if (value.is_number_integer() && value.get<double>() >= range.min &&
      value.get<double>() <= range.max) {
    return value.get<int>();
  }
  Fail(key, fmt::format("must be a whole number from {} to {}, not {}", range.min, range.max,
                        Show(value)));
  return std::nullopt;
}

std::optional<std::string> Fields::CheckText(const std::string& path, const json& value,
                                             std::size_t max_length) {
  if (!value.is_string()) {
    const std::string_view fix = value.is_structured() ? "" : "; put it in quotes";
    errors_->push_back({path, fmt::format("must be text, not {}{}", Show(value), fix)});
    return std::nullopt;
  }
  const auto& text = value.get_ref<const std::string&>();
  if (const std::size_t length = CountCharacters(text); length > max_length) {
    errors_->push_back(
        {path, fmt::format("has {} characters; shorten it to {}", length, max_length)});
    return std::nullopt;
  }
  if (text.find('\0') != std::string::npos) {
    errors_->push_back({path, "has a NUL character; remove it"});
    return std::nullopt;
  }
  return text;
}

std::string Fields::PathOf(std::string_view key) const {
  if (!IsVariableName(key)) {
    return fmt::format("{}[{}]", path_, Quote(key));
  }
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

}  // namespace tandem::api
