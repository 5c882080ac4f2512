#pragma once

#include <string>
#include <vector>

namespace tandem::cli {

using Row = std::vector<std::string>;

// A line for each row, with its cells in columns. A column that is empty throughout takes no room.
std::vector<std::string> AlignColumns(const std::vector<Row>& rows);

}  // namespace tandem::cli
