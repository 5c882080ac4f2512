#include "operator/kube/fields.h"

#include <nlohmann/json.hpp>

#include "operator/kube/nesting.h"

namespace tandem::kube {

using nlohmann::json;

const json& At(const json& object, FieldPath path) {
  static const json absent;
  const json* value = &object;
  for (const std::string_view key : path) {
    const auto found = value->find(key);
    if (found == value->end()) {
      return absent;
    }
    value = &*found;
  }
  return *value;
}

std::string TextAt(const json& object, FieldPath path) {
  const json& value = At(object, path);
  return value.is_string() ? value.get<std::string>() : "";
}

int64_t NumberAt(const json& object, FieldPath path) {
  const json& value = At(object, path);
  return value.is_number_integer() ? value.get<int64_t>() : 0;
}

Result<json> ParseObject(std::string_view text) {
  json object = json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    return Error{Code::kDataLoss, "the answer is not a JSON object"};
  }
  if (CutDeepValues(object)) {
    return Error{Code::kDataLoss,
                 "the JSON is nested more than " + std::to_string(kMaxJsonDepth) + " levels deep"};
  }
  return object;
}

std::string ToText(const json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

}  // namespace tandem::kube
