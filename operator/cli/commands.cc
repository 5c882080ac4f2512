#include "operator/cli/commands.h"

#include <iostream>

#include "common/exit_code.h"
#include "common/files.h"
#include "common/yaml/yaml.h"
#include "operator/cli/import.h"
#include "operator/cli/local/local_run.h"
#include "operator/cli/manifest.h"
#include "operator/cli/plan_report.h"
#include "operator/render/engine.h"
#include "operator/render/render.h"
#include "operator/scenes/load.h"

namespace tandem::cli {
namespace {

int Refuse(const std::string& message) {
  std::cerr << message << '\n';
  return kExitFailure;
}

int FinishOutput() {
  return std::cout.flush() ? kExitOk : Refuse("cannot write to standard output");
}

Result<Manifest> Load(const Input& input, const std::string& file) {
  TANDEM_ASSIGN_OR_RETURN(const api::Scenes known, scenes::Load(input.scenes));
  return LoadManifest(file, known, input.namespace_name);
}

void PrintNotes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) {
    std::cerr << note << '\n';
  }
}

void PrintObjects(const api::PDDeployment& deployment, const Input& input) {
  render::Options options;
  if (!input.image.empty()) {
    options.image = input.image;
  }
  if (!input.image_pull_policy.empty()) {
    options.image_pull_policy = input.image_pull_policy;
  }
  for (const auto& object : render::AllObjects(render::Render(deployment, options))) {
    std::cout << "---\n" << yaml::ToYaml(object);
  }
}

}  // namespace

int Validate(const Input& input) {
  const auto manifest = Load(input, input.file);
  if (!manifest.ok()) {
    return Refuse(manifest.error().message);
  }
  PrintNotes(manifest->notes);
  for (const api::PDDeployment& deployment : manifest->deployments) {
    std::cout << deployment.name << " is valid\n";
  }
  return FinishOutput();
}

int Render(const Input& input, const std::string& format) {
  const auto manifest = Load(input, input.file);
  if (!manifest.ok()) {
    return Refuse(manifest.error().message);
  }
  // Held back, so that a refusal leaves no partial output.
  std::string settings;
  for (const api::PDDeployment& deployment : manifest->deployments) {
    if (format == "objects") {
      PrintObjects(deployment, input);
      continue;
    }
    const Result<nlohmann::json> document =
        format == "engine" ? render::EngineSettings(deployment.spec)
                           : render::RendererOf(deployment.spec.engine).UserConfig(deployment);
    if (!document.ok()) {
      return Refuse(document.error().Within(InputName(input.file)).message);
    }
    settings += document->dump(2) + "\n";
  }
  std::cout << settings;
  return FinishOutput();
}

int Plan(const Input& input, const std::string& old_file) {
  if (input.file == "-" && old_file == "-") {
    return Refuse("only one of --filename and --from can be standard input");
  }
  const auto manifest = Load(input, input.file);
  const auto running = old_file.empty() ? Manifest() : Load(input, old_file);
  for (const Result<Manifest>* loaded : {&manifest, &running}) {
    if (!loaded->ok()) {
      return Refuse(loaded->error().message);
    }
  }
  std::cout << PlanReport(manifest->deployments, running->deployments);
  return FinishOutput();
}

int Import(const Input& input) {
  const auto known = scenes::Load(input.scenes);
  if (!known.ok()) {
    return Refuse(known.error().message);
  }
  const auto imported = ImportUserConfig(input.file, *known);
  if (!imported.ok()) {
    return Refuse(imported.error().message);
  }
  for (const api::FieldError& note : imported->notes) {
    std::cerr << api::Describe(note) << '\n';
  }
  std::cout << yaml::ToYaml(imported->manifest);
  for (const api::FieldError& error : imported->errors) {
    std::cerr << "to mend in the manifest: " << api::Describe(error) << '\n';
  }
  return FinishOutput() == kExitOk && imported->errors.empty() ? kExitOk : kExitFailure;
}

int Up(const Input& input, const UpOptions& options) {
  const auto read = [&input]() -> Result<api::PDDeployment> {
    TANDEM_ASSIGN_OR_RETURN(const Manifest manifest, Load(input, input.file));
    if (manifest.deployments.size() > 1) {
      return Error{Code::kInvalidArgument,
                   "tandem up runs one PDDeployment; put each in a file of its own"};
    }
    return manifest.deployments.front();
  };
  const ManifestFile file = {input.file, input.file == "-" ? "" : FileStamp(input.file), read};
  const Result<api::PDDeployment> deployment = read();
  return deployment.ok() ? RunLocally(*deployment, file, options)
                         : Refuse(deployment.error().message);
}

}  // namespace tandem::cli
