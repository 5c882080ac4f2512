#pragma once

#include <cstdint>
#include <string>
#include <vector>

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

struct UpOptions {
  // 0 picks a free one.
  std::uint16_t port = 8000;
  bool verbose = false;
};

int Up(const Input& input, const UpOptions& options);

}  // namespace tandem::cli
