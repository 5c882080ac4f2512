#include "operator/kube/nesting.h"

#include <nlohmann/json.hpp>

namespace tandem::kube {
namespace {

using nlohmann::json;

bool CutBelow(int levels, json& value) {
  if (!value.is_structured()) {
    return false;
  }
  if (levels == 0) {
    value = nullptr;
    return true;
  }
  bool cut = false;
  for (json& item : value) {
    cut = CutBelow(levels - 1, item) || cut;
  }
  return cut;
}

}  // namespace

bool CutDeepValues(json& value) {
  return CutBelow(kMaxJsonDepth, value);
}

Result<json> ParseAnswer(std::string_view text) {
  json object = json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    return Error{Code::kDataLoss, "the answer is not a JSON object"};
  }
  CutDeepValues(object);
  return object;
}

}  // namespace tandem::kube
