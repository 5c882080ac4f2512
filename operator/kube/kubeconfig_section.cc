#include "operator/kube/kubeconfig_section.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "operator/kube/base64.h"
#include "operator/kube/fields.h"

namespace tandem::kube {

using nlohmann::json;

namespace {

bool LooksLikeKeyAndValue(const std::string& text) {
  const std::size_t colon = text.find(':');
  return colon != std::string::npos && colon != text.find("://");
}

// YAML reads `token:abc` as text, or between braces as a key with no value.
bool LacksSpaceAfterColon(const json& mapping) {
  if (mapping.is_string()) {
    return LooksLikeKeyAndValue(mapping.get<std::string>());
  }
  return mapping.is_object() &&
         std::ranges::any_of(mapping.get_ref<const json::object_t&>(),
                             [](const auto& field) { return LooksLikeKeyAndValue(field.first); });
}

}  // namespace

KubeconfigSection::KubeconfigSection(json fields, std::string place, std::filesystem::path folder)
    : fields_(std::move(fields)), place_(std::move(place)), folder_(std::move(folder)) {}

bool KubeconfigSection::Has(const std::string& key) const {
  const json& value = At(fields_, {key});
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
}

Result<std::string> KubeconfigSection::Text(const std::string& key) const {
  const json& value = At(fields_, {key});
  if (!value.is_null() && !value.is_string()) {
    return Mistake(key + " must be a string; put it in quotes");
  }
  return TextAt(fields_, {key});
}

Result<std::string> KubeconfigSection::RequiredText(const std::string& key) const {
  if (!Has(key)) {
    return Mistake(key + " is missing");
  }
  return Text(key);
}

Result<std::vector<std::string>> KubeconfigSection::Texts(const std::string& key) const {
  const json& list = At(fields_, {key});
  if (list.is_null()) {
    return std::vector<std::string>();
  }
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_string))) {
    return Mistake(key + " must be a list of strings; put numbers in quotes");
  }
  return list.get<std::vector<std::string>>();
}

Result<bool> KubeconfigSection::Flag(const std::string& key) const {
  const json& value = At(fields_, {key});
  if (!value.is_null() && !value.is_boolean()) {
    return Mistake(key + " must be true or false, without quotes");
  }
  return value == true;
}

Result<KubeconfigSection> KubeconfigSection::Child(const std::string& key,
                                                   const std::string& label) const {
  const json& value = At(fields_, {key});
  if (LacksSpaceAfterColon(value)) {
    // The text may hold a secret, so it is not quoted.
    return Mistake(label + " has a key with no space after its colon; write 'key: value'");
  }
  if (!value.is_null() && !value.is_object()) {
    return Mistake(label + " must be a mapping");
  }
  return KubeconfigSection(value, place_ + ": " + label, folder_);
}

Result<std::vector<KubeconfigSection>> KubeconfigSection::Children(const std::string& key) const {
  const json& list = At(fields_, {key});
  const bool all_mappings = std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_object));
  if (!list.is_null() && !(list.is_array() && all_mappings)) {
    return Mistake(key + " must be a list of mappings");
  }
  std::vector<KubeconfigSection> children;
  for (const json& item : list) {
    children.emplace_back(item, place_ + ": " + key, folder_);
  }
  return children;
}

Result<Material> KubeconfigSection::FileOrData(const std::string& key) const {
  TANDEM_ASSIGN_OR_RETURN(const std::string file, Text(key));
  TANDEM_ASSIGN_OR_RETURN(const std::string encoded, Text(key + "-data"));
  if (!file.empty() && !encoded.empty()) {
    return Mistake("has both " + key + " and " + key + "-data; keep one");
  }
  const std::optional<std::string> data = DecodeBase64(encoded);
  if (!data) {
    return Mistake(key + "-data is not base64");
  }
  return Material{.data = *data, .file = Resolve(file)};
}

std::string KubeconfigSection::Resolve(const std::string& path) const {
  return path.empty() ? path : (folder_ / path).string();
}

Status KubeconfigSection::Refuse(std::initializer_list<const char*> keys) const {
  for (const std::string key : keys) {
    if (Has(key)) {
      return Mistake(key + " is not supported");
    }
  }
  return {};
}

Error KubeconfigSection::Mistake(const std::string& message) const {
  return {Code::kInvalidArgument, place_ + ": " + message};
}

}  // namespace tandem::kube
