#include "operator/cli/commands.h"

#include <iostream>

#include "common/exit_code.h"
#include "common/yaml/yaml.h"
#include "operator/cli/local_run.h"
#include "operator/cli/manifest.h"
#include "operator/render/render.h"

namespace tandem::cli {
namespace {

int Refuse(const std::string& message) {
  std::cerr << message << '\n';
  return kExitFailure;
}

int FinishOutput() {
  return std::cout.flush() ? kExitOk : Refuse("cannot write to standard output");
}

}  // namespace

int Validate(const std::string& file) {
  const auto deployments = LoadManifest(file);
  if (!deployments.ok()) {
    return Refuse(deployments.error().message);
  }
  for (const api::PDDeployment& deployment : *deployments) {
    std::cout << deployment.name << " is valid\n";
  }
  return FinishOutput();
}

int RenderObjects(const std::string& file) {
  const auto deployments = LoadManifest(file);
  if (!deployments.ok()) {
    return Refuse(deployments.error().message);
  }
  for (const api::PDDeployment& deployment : *deployments) {
    for (const auto& object : render::AllObjects(render::Render(deployment, {}))) {
      std::cout << "---\n" << yaml::ToYaml(object);
    }
  }
  return FinishOutput();
}

int Up(const std::string& file, const UpOptions& options) {
  const auto deployments = LoadManifest(file);
  if (!deployments.ok()) {
    return Refuse(deployments.error().message);
  }
  if (deployments->size() > 1) {
    return Refuse("tandem up runs one PDDeployment; put each in a file of its own");
  }
  return RunLocally(deployments->front(), options);
}

}  // namespace tandem::cli
