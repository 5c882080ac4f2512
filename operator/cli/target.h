#pragma once

#include <memory>
#include <string>

#include "operator/cli/commands.h"
#include "operator/cli/status/source.h"

// What the commands that address running deployments share.
namespace tandem::cli {

Result<std::unique_ptr<Source>> OpenTarget(const Target& target);

// Each returns the exit code.
int Refuse(const Error& error);
int Print(const std::string& text);

}  // namespace tandem::cli
