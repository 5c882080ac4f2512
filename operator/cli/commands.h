#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/cli/local/up_options.h"

// Each command prints its results and errors, and returns the exit code.
namespace tandem::cli {

struct Input {
  // "-" for standard input.
  std::string file;
  // Files and folders of custom scenes.
  std::vector<std::string> scenes;
  // These three say where and how the operator would render it. Empty for the default.
  std::string namespace_name;
  std::string image;
  std::string image_pull_policy;
};

int Validate(const Input& input);

// `format` is objects, engine or mindie-user-config.
int Render(const Input& input, const std::string& format);

// `old_file` is the manifest that is running, or empty for none.
int Plan(const Input& input, const std::string& old_file);

// `input.file` is a user_config.json.
int Import(const Input& input);

int Up(const Input& input, const UpOptions& options);

// Which running deployments a command is about.
struct Target {
  // Empty for all.
  std::string name;
  // Those of `tandem up`, not a cluster's.
  bool local = false;
  // As in kubectl. Each is empty for the default.
  std::string namespace_name;
  std::string context;
  std::string kubeconfig;
};

struct StatusOptions {
  bool watch = false;
  // text or json.
  std::string output = "text";
};

int ShowStatus(const Target& target, const StatusOptions& options);

int Resume(const Target& target);

// `timeout_seconds` is for each instance.
int Reload(const Target& target, int timeout_seconds);

struct ProfileOptions {
  double seconds = 5;
  // By default NAME-trace.json.
  std::optional<std::string> output;
};

int Profile(const Target& target, const ProfileOptions& options);

int SetLogLevel(const Target& target, const std::string& level);

}  // namespace tandem::cli
