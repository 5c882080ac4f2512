#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "operator/cli/status/report.h"

namespace tandem::cli {

// Others' text as one bounded line, with a newline, that moves no cursor.
std::string PrintableLine(std::string_view text);

// The reports for people, in printable lines. With `now`, it says how long ago each failure was.
std::string FormatText(const Reports& reports, std::optional<kube::WallTime> now);

}  // namespace tandem::cli
