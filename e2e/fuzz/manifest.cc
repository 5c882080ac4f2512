// A manifest, from its bytes to its objects.
#include <nlohmann/json.hpp>

#include "common/yaml/yaml.h"
#include "e2e/fuzz/target.h"
#include "operator/api/parse.h"
#include "operator/render/render.h"

namespace tandem::fuzz {

void Try(std::string_view input) {
  const auto documents = yaml::ParseYamlDocuments(input);
  if (!documents.ok()) {
    return;
  }
  for (const nlohmann::json& document : *documents) {
    const auto again = yaml::ParseYamlDocuments(yaml::ToYaml(document));
    Require(again.ok() && *again == std::vector{document}, "a document does not read back");
    const api::Parsed parsed = api::ParsePDDeployment(document);
    Require(parsed.deployment.has_value() == parsed.errors.empty(), "no verdict");
    if (parsed.deployment) {
      render::MakePod(render::Render(*parsed.deployment, {}).decode, 0);
    }
  }
}

}  // namespace tandem::fuzz
