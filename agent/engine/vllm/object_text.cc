#include "agent/engine/vllm/object_text.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace tandem::agent::vllm {
namespace {

using nlohmann::json;

constexpr std::string_view kSpace = " \t\r\n";

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// The place of the quote that ends the string which starts at `index`.
size_t EndOfString(std::string_view text, size_t index) {
  for (++index; text[index] != '"'; ++index) {
    index += text[index] == '\\' ? 1 : 0;
  }
  return index;
}

}  // namespace

std::vector<std::string_view> SplitAtCommas(std::string_view container) {
  const std::string_view inside = Trim(container.substr(1, container.size() - 2));
  std::vector<std::string_view> items;
  size_t start = 0;
  int depth = 0;
  for (size_t index = 0; index < inside.size(); ++index) {
    const char character = inside[index];
    if (character == '"') {
      index = EndOfString(inside, index);
    } else if (character == '{' || character == '[') {
      ++depth;
    } else if (character == '}' || character == ']') {
      --depth;
    } else if (character == ',' && depth == 0) {
      items.push_back(Trim(inside.substr(start, index - start)));
      start = index + 1;
    }
  }
  if (!inside.empty()) {
    items.push_back(Trim(inside.substr(start)));
  }
  return items;
}

Result<ObjectText> ObjectText::Read(std::string_view text) {
  text = Trim(text);
  // The parser takes a NUL for the end of the text.
  if (!text.starts_with('{') || text.find('\0') != std::string_view::npos || !json::accept(text)) {
    return Error{Code::kInvalidArgument, "the body is not a JSON object"};
  }
  ObjectText object;
  for (const std::string_view item : SplitAtCommas(text)) {
    const size_t key_end = EndOfString(item, 0);
    object.fields_.push_back(
        {item.substr(1, key_end - 1), Trim(item.substr(item.find(':', key_end) + 1))});
  }
  return object;
}

bool ObjectText::Field::IsNamed(std::string_view name) const {
  if (key.find('\\') == std::string_view::npos) {
    return key == name;
  }
  return json::parse(fmt::format("\"{}\"", key)).get_ref<const std::string&>() == name;
}

std::string_view ObjectText::Get(std::string_view name) const {
  const auto found = std::find_if(fields_.rbegin(), fields_.rend(),
                                  [name](const Field& field) { return field.IsNamed(name); });
  return found == fields_.rend() ? "null" : found->value;
}

void ObjectText::Set(std::string_view name, std::string_view value) {
  Remove(name);
  fields_.push_back({name, value});
}

void ObjectText::Remove(std::string_view name) {
  std::erase_if(fields_, [name](const Field& field) { return field.IsNamed(name); });
}

std::string ObjectText::ToString() const {
  std::string text = "{";
  for (const Field& field : fields_) {
    text += fmt::format("{}\"{}\":{}", text.size() > 1 ? "," : "", field.key, field.value);
  }
  text += '}';
  return text;
}

}  // namespace tandem::agent::vllm
