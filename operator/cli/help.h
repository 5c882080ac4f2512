#pragma once

#include <string>
#include <string_view>

namespace tandem::cli {

// What ends `tandem --help`: first steps, exit codes and variables.
std::string OverviewFooter();

// What ends `tandem COMMAND --help`.
std::string ExamplesOf(std::string_view command);

}  // namespace tandem::cli
