#include "operator/cli/import_json.h"

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "common/yaml/read_json.h"
#include "operator/cli/manifest.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

Result<json> ParseJsonObject(const std::string& bytes) {
  TANDEM_ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  TANDEM_ASSIGN_OR_RETURN(const std::vector<json> values, yaml::ReadJsonValues(text));
  if (values.size() != 1 || !values.front().is_object()) {
    return Error{Code::kInvalidArgument, "must hold one JSON object"};
  }
  return values.front();
}

}  // namespace

Result<json> LoadJsonObject(const std::string& path) {
  TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadInput(path));
  Result<json> object = ParseJsonObject(bytes);
  if (!object.ok()) {
    return object.error().Within(InputName(path));
  }
  return object;
}

}  // namespace tandem::cli
