#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "operator/cli/status/report.h"

// The format of `tandem status -o json`, which docs/cli.md promises to keep. The output is ASCII,
// so no terminal can take any of it for a command.
namespace tandem::cli {

enum class JsonLayout { kIndented, kOneLine };

// Both end in a newline.
std::string FormatJson(const Reports& reports, JsonLayout layout);
std::string FormatJsonError(const Error& error);

// Reads that format, but for what only a leader can tell of an instance's present state.
Result<Reports> ParseReports(std::string_view text);

}  // namespace tandem::cli
